package llmthrottle_test

import (
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/llmthrottle/llmthrottle"
	"github.com/llmthrottle/llmthrottle/providers/providertest"
)

// setDefault replaces http.DefaultTransport until the test ends.
func setDefault(t *testing.T, rt http.RoundTripper) {
	old := http.DefaultTransport
	http.DefaultTransport = rt
	t.Cleanup(func() { http.DefaultTransport = old })
}

func TestAThrottleCanBeTheDefaultTransport(t *testing.T) {
	server := httptest.NewServer(providertest.New(providertest.Config{}))
	defer server.Close()
	r := newRig(t, config{}, nil)
	setDefault(t, r.transport)
	for _, rt := range []http.RoundTripper{http.DefaultTransport, r.Transport(nil)} {
		wantOK(t, fetch(rt, post(t.Context(), server.URL+"/v1/chat/completions", chatBody)))
		wantErr(t, fetch(rt, post(t.Context(), server.URL+"/health", "")).err, nil)
	}
	s := r.Snapshot()
	check(t, "calls and passed through", []int64{s.Total.Calls, s.PassedThrough}, []int64{2, 2})
}

func TestARequestThatCannotBeSentIsNotRepeatedOrCharged(t *testing.T) {
	server := httptest.NewServer(http.NotFoundHandler())
	defer server.Close()
	cfg := quota("generic", limits{TPM: 10_000})
	r := newRig(t, cfg, nil)
	got := r.do(post(t.Context(), server.URL+"/v1/chat/completions", chatBody, "Authorization", "Bearer dummy\n"))
	if last := r.last(); got.err == nil || last.Attempts != 1 || last.Charged != 0 {
		t.Errorf("got %v after %d attempts, with %d charged; want one that costs nothing", got.err, last.Attempts, last.Charged)
	}
}

func TestAConnectionInUseAtCloseIsClosedAfterItsCall(t *testing.T) {
	finish, closed := make(chan struct{}), make(chan struct{})
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", eventStream)
		_ = http.NewResponseController(w).Flush()
		<-finish
		_, _ = io.WriteString(w, chatEnd)
	}))
	server.EnableHTTP2 = true
	server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateClosed {
			close(closed)
		}
	}
	server.StartTLS()
	defer server.Close()
	setDefault(t, server.Client().Transport)

	r := newRig(t, llmthrottle.Config{}, nil)
	body := r.open(post(t.Context(), server.URL+"/v1/chat/completions", streamBody))
	r.Close()
	close(finish)
	_, _ = io.Copy(io.Discard, body)
	body.Close()
	select {
	case <-closed:
	case <-time.After(30 * time.Second):
		t.Error("the connection is still open")
	}
}
