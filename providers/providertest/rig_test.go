package providertest_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/llmthrottle/llmthrottle/clock"
	. "github.com/llmthrottle/llmthrottle/providers/providertest" //nolint:revive // the tests read as the package's own
)

// A rig is a provider on a fake clock that starts at midnight UTC.
type rig struct {
	*Provider
	*clock.Fake
	t *testing.T
}

func newRig(t *testing.T, cfg Config) rig {
	fake := new(clock.Fake)
	cfg.Clock = fake
	return rig{New(cfg), fake, t}
}

// An exchange is what has come back from one call so far.
type exchange struct {
	Response
	Result
	ended  time.Time
	cancel func()
}

func (r rig) send(c Call) *exchange {
	e := new(exchange)
	e.cancel = r.Send(c, func(head Response) { e.Response = head }, func(res Result) { e.Result, e.ended = res, r.Now() })
	return e
}

// expect sends c and checks the status that comes back at once.
func (r rig) expect(status int, c Call) *exchange {
	r.t.Helper()
	e := r.send(c)
	if e.Status != status {
		r.t.Fatalf("%+v got status %d, want %d", c, e.Status, status)
	}
	return e
}

// costAgain sends c twice and returns what the second call spent of a limit.
func (r rig) costAgain(c Call, limit string) float64 {
	r.t.Helper()
	r.expect(200, c)
	before := r.Stats().Limits[limit].Spent
	r.expect(200, c)
	return r.Stats().Limits[limit].Spent - before
}

// burst sends c n times and returns how many were not refused at once.
func (r rig) burst(n int, c Call) (admitted int) {
	for range n {
		if r.send(c).Status <= http.StatusOK {
			admitted++
		}
	}
	return admitted
}

// tokens is a call whose prompt is n tokens by the tokenizer, and n+2 by the estimate.
func tokens(n int) Call { return Call{PromptBytes: 4 * n, Output: 1} }

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s = %v, want %v", what, got, want)
	}
}
