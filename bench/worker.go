// The worker for etcd's own mutex. worker.h describes the jobs. Its argument is etcd's endpoint.
package main

import (
	"bufio"
	"context"
	"fmt"
	"log"
	"os"
	"sync"
	"time"

	"go.etcd.io/etcd/clientv3"
	"go.etcd.io/etcd/clientv3/concurrency"
)

type job struct {
	name                    string
	clients, threads, locks int
	warmUp, measured        time.Duration
}

type hold struct {
	token        int64
	began, ended time.Duration
}

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func parseJob(line string) job {
	var j job
	var async bool
	_, err := fmt.Sscan(line, &j.name, &j.clients, &j.threads, &j.locks, &async, &j.warmUp, &j.measured)
	must(err)
	if async {
		log.Fatal("this lock has no async release")
	}
	j.warmUp *= time.Millisecond
	j.measured *= time.Millisecond
	return j
}

func cycle(j job, mutex *concurrency.Mutex, start time.Time) []hold {
	var holds []hold
	for h := (hold{}); h.ended < j.warmUp+j.measured; holds = append(holds, h) {
		must(mutex.Lock(context.Background()))
		h.token = mutex.Header().Revision
		h.began = time.Since(start)
		if h.began < j.warmUp/2 {
			time.Sleep(time.Millisecond)
		}
		h.ended = time.Since(start)
		must(mutex.Unlock(context.Background()))
	}
	return holds
}

func run(j job, endpoint string) [][]hold {
	clients := make([]*clientv3.Client, j.clients)
	for i := range clients {
		client, err := clientv3.New(clientv3.Config{Endpoints: []string{endpoint}})
		must(err)
		defer client.Close()
		clients[i] = client
	}

	// Two mutexes of one session and one name do not exclude each other, so threads that compete
	// need a session each.
	sessions := make([]*concurrency.Session, j.threads)
	if j.locks == j.threads {
		sessions = sessions[:j.clients]
	}
	for i := range sessions {
		session, err := concurrency.NewSession(clients[i%j.clients], concurrency.WithTTL(10))
		must(err)
		defer session.Close()
		sessions[i] = session
	}

	fmt.Println("started")
	start := time.Now()
	holds := make([][]hold, j.threads)
	var running sync.WaitGroup
	for i := range holds {
		running.Add(1)
		go func(i int) {
			defer running.Done()
			name := fmt.Sprintf("%s-%d", j.name, i%j.locks)
			holds[i] = cycle(j, concurrency.NewMutex(sessions[i%len(sessions)], name), start)
		}(i)
	}
	running.Wait()
	return holds
}

func main() {
	if len(os.Args) != 2 {
		log.Fatal("the argument is ENDPOINT")
	}
	out := bufio.NewWriter(os.Stdout)
	for jobs := bufio.NewScanner(os.Stdin); jobs.Scan(); {
		for thread, holds := range run(parseJob(jobs.Text()), os.Args[1]) {
			for _, h := range holds {
				fmt.Fprintln(out, thread, h.token, h.began.Nanoseconds(), h.ended.Nanoseconds())
			}
		}
		fmt.Fprintln(out, "done")
		must(out.Flush())
	}
}
