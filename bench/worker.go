// The worker for etcd's own mutex. worker.h describes the jobs. Its argument lists the endpoints.
package main

import (
	"bufio"
	"context"
	"fmt"
	"log"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"go.etcd.io/etcd/clientv3"
	"go.etcd.io/etcd/clientv3/concurrency"
)

type job struct {
	name                    string
	clients, threads, locks int
	wait, warmUp, measured  time.Duration
}

type hold struct {
	token               int64 // 0 if the wait timed out
	asked, began, ended time.Duration
}

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func parseJob(line string) job {
	var j job
	var async bool
	_, err := fmt.Sscan(line, &j.name, &j.clients, &j.threads, &j.locks, &async, &j.wait, &j.warmUp, &j.measured)
	must(err)
	if async {
		log.Fatal("this lock has no async release")
	}
	j.wait *= time.Millisecond
	j.warmUp *= time.Millisecond
	j.measured *= time.Millisecond
	return j
}

// Tells whether it got the lock within the wait. A wait of 0 has no limit.
func acquire(mutex *concurrency.Mutex, wait time.Duration) bool {
	ctx := context.Background()
	if wait > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, wait)
		defer cancel()
	}
	began := time.Now()
	err := mutex.Lock(ctx)
	if err != nil && wait > 0 && time.Since(began) >= wait {
		return false
	}
	must(err)
	return true
}

func cycle(j job, mutex *concurrency.Mutex, start time.Time, firstHold *atomic.Int64) []hold {
	var holds []hold
	for h := (hold{}); h.ended-time.Duration(firstHold.Load()) < j.warmUp+j.measured; holds = append(holds, h) {
		h = hold{asked: time.Since(start)}
		acquired := acquire(mutex, j.wait)
		h.began = time.Since(start)
		h.ended = h.began
		if !acquired {
			continue
		}
		h.token = mutex.Header().Revision
		firstHold.CompareAndSwap(0, int64(h.began))
		if h.began-time.Duration(firstHold.Load()) < j.warmUp/2 {
			time.Sleep(time.Millisecond)
		}
		h.ended = time.Since(start)
		must(mutex.Unlock(context.Background()))
	}
	return holds
}

// Calls do for each index below count, on that many goroutines at most, and waits for them.
func inParallel(count, goroutines int, do func(i int)) {
	var running sync.WaitGroup
	for first := 0; first < goroutines && first < count; first++ {
		running.Add(1)
		go func(first int) {
			defer running.Done()
			for i := first; i < count; i += goroutines {
				do(i)
			}
		}(first)
	}
	running.Wait()
}

const openers = 32

func run(j job, endpoints []string) [][]hold {
	clients := make([]*clientv3.Client, j.clients)
	for i := range clients {
		client, err := clientv3.New(clientv3.Config{Endpoints: endpoints})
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
	inParallel(len(sessions), openers, func(i int) {
		session, err := concurrency.NewSession(clients[i%j.clients], concurrency.WithTTL(10))
		must(err)
		sessions[i] = session
	})
	defer inParallel(len(sessions), openers, func(i int) { sessions[i].Close() })

	fmt.Println("started")
	start := time.Now()
	var firstHold atomic.Int64
	holds := make([][]hold, j.threads)
	inParallel(j.threads, j.threads, func(i int) {
		name := fmt.Sprintf("%s-%d", j.name, i%j.locks)
		holds[i] = cycle(j, concurrency.NewMutex(sessions[i%len(sessions)], name), start, &firstHold)
	})
	return holds
}

func main() {
	if len(os.Args) != 2 {
		log.Fatal("the argument is ENDPOINT[,ENDPOINT]...")
	}
	out := bufio.NewWriter(os.Stdout)
	for jobs := bufio.NewScanner(os.Stdin); jobs.Scan(); {
		for thread, holds := range run(parseJob(jobs.Text()), strings.Split(os.Args[1], ",")) {
			for _, h := range holds {
				if h.token == 0 {
					fmt.Fprintln(out, "timeout", int64(h.began-h.asked))
				} else {
					fmt.Fprintln(out, thread, h.token, int64(h.asked), int64(h.began), int64(h.ended))
				}
			}
		}
		fmt.Fprintln(out, "done")
		must(out.Flush())
	}
}
