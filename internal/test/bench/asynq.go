package main

import (
	"context"
	"encoding/json"
	"errors"
	"net"
	"os/exec"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/hibiken/asynq"
	"github.com/jackc/pgx/v5"
)

// onRedis measures asynq on a Redis of its own that writes nothing to disk, which is asynq at its fastest.
func onRedis(b *bench) {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	address := listener.Addr().(*net.TCPAddr)
	check(listener.Close())
	redis := exec.Command("redis-server", "--bind", "127.0.0.1", "--port", strconv.Itoa(address.Port), "--save", "", "--appendonly", "no")
	check(redis.Start())
	defer func() { _, _ = redis.Process.Kill(), redis.Wait() }()

	options := asynq.RedisClientOpt{Addr: address.String(), PoolSize: 64}
	client := asynq.NewClient(options)
	defer client.Close()
	for tries := 0; client.Ping() != nil; tries++ {
		if time.Sleep(20 * time.Millisecond); tries == 500 {
			check(errors.New("redis-server did not start"))
		}
	}
	var next atomic.Int64
	b.record("enqueue64 asynq", enqueueFor(64, &next, func(n int64) error {
		_, err := client.EnqueueContext(b.ctx, asynq.NewTask("bench", must(json.Marshal(args{n}))), asynq.TaskID("order-"+strconv.FormatInt(n, 10)))
		return err
	}))

	n := int(next.Load())
	h, handled := counted(n, noop)
	server := asynq.NewServer(options, asynq.Config{Concurrency: 100, LogLevel: asynq.WarnLevel})
	began := time.Now()
	check(server.Start(asynq.HandlerFunc(func(ctx context.Context, task *asynq.Task) error {
		var a args
		return errors.Join(json.Unmarshal(task.Payload(), &a), h(ctx, a.N, func(func(pgx.Tx) error) error { return nil }))
	})))
	defer server.Shutdown()
	b.await(handled)
	b.record("drain100 asynq", perSecond(n, time.Since(began)))
}
