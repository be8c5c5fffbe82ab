package redis_test

import (
	"context"
	"flag"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	goredis "github.com/redis/go-redis/v9"
)

var program = flag.String("server", "redis-server", "the server to test against, such as valkey-server")

// A server is a Redis of the test's own, on a spare loopback port.
type server struct {
	tb      testing.TB
	addr    string
	dir     string
	flags   []string
	cmd     *exec.Cmd
	admin   *goredis.Client
	clients int
}

func startServer(tb testing.TB, flags ...string) *server {
	tb.Helper()
	if _, err := exec.LookPath(*program); err != nil && os.Getenv("CI") != "" {
		tb.Fatalf("CI needs %s: %v", *program, err)
	} else if err != nil {
		tb.Skipf("install %s to run this test: %v", *program, err)
	}
	s := &server{tb: tb, addr: "127.0.0.1:" + sparePort(tb), dir: tb.TempDir(), flags: flags}
	s.admin = connect(tb, &goredis.Options{Addr: s.addr})
	tb.Cleanup(s.kill)
	s.start()
	return s
}

// start starts the server with no data, and waits until it listens.
func (s *server) start() {
	s.tb.Helper()
	host, port, _ := net.SplitHostPort(s.addr)
	config, log := filepath.Join(s.dir, "redis.conf"), filepath.Join(s.dir, "log")
	lines := fmt.Sprintf("bind %s\nport %s\ndir %q\nlogfile %q\n", host, port, s.dir, log)
	args := []string{config, "--save", ""}
	for _, line := range s.flags {
		if lines += line + "\n"; strings.HasPrefix(line, "sentinel ") {
			args = []string{config, "--sentinel"}
		}
	}
	check(s.tb, os.WriteFile(config, []byte(lines), 0o600))
	s.cmd = exec.Command(*program, args...)
	check(s.tb, s.cmd.Start())
	eventually(s.tb, "the server listens", func() bool {
		conn, err := net.Dial("tcp", s.addr)
		return err == nil && conn.Close() == nil
	})
}

// kill stops the server as a crash would.
func (s *server) kill() {
	if s.cmd != nil && s.cmd.Process != nil {
		_ = s.cmd.Process.Kill()
		_ = s.cmd.Wait()
	}
}

func (s *server) do(args ...any) string {
	s.tb.Helper()
	v, err := s.admin.Do(context.Background(), args...).Result()
	check(s.tb, err)
	return fmt.Sprint(v)
}

// client returns a new client. Every other one has go-redis's default options, and the
// rest honour deadlines.
func (s *server) client() *goredis.Client {
	s.clients++
	return connect(s.tb, &goredis.Options{Addr: s.addr, ContextTimeoutEnabled: s.clients%2 == 0})
}

func connect(tb testing.TB, o *goredis.Options) *goredis.Client {
	c := goredis.NewClient(o)
	tb.Cleanup(func() { c.Close() })
	return c
}

// startCluster starts three masters, and returns once they serve every slot.
func startCluster(tb testing.TB) (nodes []*server, client *goredis.ClusterClient) {
	var addrs []string
	for i := range 3 {
		bus := sparePort(tb)
		s := startServer(tb, "cluster-enabled yes", "cluster-port "+bus)
		s.do("CLUSTER", "ADDSLOTSRANGE", i*16384/3, (i+1)*16384/3-1)
		s.do("CLUSTER", "SET-CONFIG-EPOCH", i+1)
		host, port, _ := net.SplitHostPort(s.addr)
		for _, other := range nodes {
			other.do("CLUSTER", "MEET", host, port, bus)
		}
		nodes, addrs = append(nodes, s), append(addrs, s.addr)
	}
	for _, s := range nodes {
		eventually(tb, "the cluster forms", func() bool { return strings.Contains(s.do("CLUSTER", "INFO"), "cluster_state:ok") })
	}
	client = goredis.NewClusterClient(&goredis.ClusterOptions{Addrs: addrs})
	tb.Cleanup(func() { client.Close() })
	return nodes, client
}

func listen(tb testing.TB) net.Listener {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	check(tb, err)
	return l
}

func sparePort(tb testing.TB) string {
	l := listen(tb)
	defer l.Close()
	_, port, _ := net.SplitHostPort(l.Addr().String())
	return port
}

func check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func eventually(tb testing.TB, what string, holds func() bool) {
	tb.Helper()
	for start := time.Now(); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Since(start) > time.Minute {
			tb.Fatalf("waited a minute to see that %s", what)
		}
	}
}
