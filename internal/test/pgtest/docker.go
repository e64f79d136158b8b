package pgtest

import (
	"context"
	"crypto/rand"
	"net/netip"
	"time"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/network"
	"github.com/moby/moby/client"
	"github.com/testcontainers/testcontainers-go"
	"github.com/testcontainers/testcontainers-go/modules/postgres"
)

const image = "postgres:18-alpine"

func dockerAnswers() (ok bool) {
	// testcontainers panics on some of the ways in which there can be no engine.
	defer func() { _ = recover() }()
	// Without an engine the answer comes at once. One that is remote, or has to wake up, takes seconds.
	ctx, cancel := context.WithTimeout(context.Background(), 20*time.Second)
	defer cancel()
	docker, err := testcontainers.NewDockerClientWithOpts(ctx)
	if err != nil {
		return false
	}
	defer func() { _ = docker.Close() }()
	_, err = docker.Ping(ctx, client.PingOptions{})
	return err == nil
}

func startContainer(settings map[string]string) (admin string, stop func(), err error) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()

	var args []string
	for name, value := range settings {
		args = append(args, "-c", name+"="+value)
	}
	publish, err := publisher(ctx)
	if err != nil {
		return "", nil, err
	}
	ctr, err := postgres.Run(ctx, image,
		postgres.WithPassword(rand.Text()),
		postgres.BasicWaitStrategies(),
		testcontainers.WithCmdArgs(args...),
		testcontainers.WithHostConfigModifier(publish),
	)
	// A failed Run can leave a container too. What this misses, testcontainers removes after the process ends.
	stop = func() { _ = testcontainers.TerminateContainer(ctr) }
	if err == nil {
		admin, err = ctr.ConnectionString(ctx, "sslmode=disable")
	}
	if err != nil {
		stop()
		return "", nil, err
	}
	return admin, stop, nil
}

// publisher keeps the port on loopback where the tests will connect there. From a devcontainer or to a remote
// engine they connect to another address, so the engine then publishes it as usual, behind the random password.
func publisher(ctx context.Context) (func(*container.HostConfig), error) {
	provider, err := testcontainers.NewDockerProvider()
	if err != nil {
		return nil, err
	}
	defer func() { _ = provider.Close() }()
	host, err := provider.DaemonHost(ctx)
	return func(cfg *container.HostConfig) {
		if isLoopback(host) {
			cfg.PortBindings = network.PortMap{
				network.MustParsePort("5432/tcp"): {{HostIP: netip.MustParseAddr("127.0.0.1"), HostPort: "0"}},
			}
		}
	}, err
}

func isLoopback(host string) bool { return host == "localhost" || host == "127.0.0.1" }
