// recipes ENDPOINT mutex|election|rwmutex NAME
//
// Takes NAME with one of the Go client's recipes, prints the token, and holds until standard input
// ends. For a mutex it also prints the revision of the grant.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"

	"go.etcd.io/etcd/clientv3"
	"go.etcd.io/etcd/clientv3/concurrency"
	recipe "go.etcd.io/etcd/contrib/recipes"
)

// Call it once, after mutex.Lock has returned.
func mutexToken(ctx context.Context, client *clientv3.Client, mutex *concurrency.Mutex) (int64, error) {
	reply, err := client.Txn(ctx).If(mutex.IsOwner()).Then(clientv3.OpGet(mutex.Key())).Commit()
	if err != nil {
		return 0, err
	}
	if !reply.Succeeded {
		return 0, errors.New("the lock is already lost")
	}
	return reply.Responses[0].GetResponseRange().Kvs[0].CreateRevision, nil
}

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func main() {
	if len(os.Args) != 4 {
		log.Fatal("the arguments are ENDPOINT mutex|election|rwmutex NAME")
	}
	ctx, name := context.Background(), os.Args[3]
	client, err := clientv3.New(clientv3.Config{Endpoints: os.Args[1:2]})
	must(err)
	defer client.Close()
	session, err := concurrency.NewSession(client)
	must(err)
	defer session.Close()

	switch os.Args[2] {
	case "mutex":
		mutex := concurrency.NewMutex(session, name)
		must(mutex.Lock(ctx))
		token, err := mutexToken(ctx, client, mutex)
		must(err)
		fmt.Println(token, mutex.Header().Revision)
	case "election":
		election := concurrency.NewElection(session, name)
		must(election.Campaign(ctx, "go"))
		fmt.Println(election.Rev())
	case "rwmutex":
		must(recipe.NewRWMutex(session, name).Lock())
		fmt.Println(0)
	default:
		log.Fatal("there is no recipe ", os.Args[2])
	}
	_, err = io.Copy(io.Discard, os.Stdin)
	must(err)
}
