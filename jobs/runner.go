package jobs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/llmthrottle/llmthrottle"
	"github.com/llmthrottle/llmthrottle/clock"
)

// A Job is one piece of work. Its ID is the source's own name for it, which stays the
// same when the job is pulled again after a crash.
type Job[In any] struct {
	ID    string
	Input In
}

// A Result is a job that has ended as [Done], [Failed] or [Unknown].
type Result[In, Out any] struct {
	Status
	Input  In
	Output Out
	Err    error // nil if the job is Done
}

// A Runner runs the jobs of one source. Next, Work and Finish are required. Do not
// change or copy a Runner once it has run.
type Runner[In, Out any] struct {
	// Next returns the next job, or [io.EOF] if there will be no more. It may wait
	// for one until ctx ends. It must leave the job in the source.
	Next func(ctx context.Context) (Job[In], error)

	// Work does one job, on a goroutine of its own. Its calls must go through a
	// throttle with ctx, which is how the runner learns that the quota has room. If
	// it fails because a timeout of its own left no time to wait for the quota, and
	// none of its calls has run, it is run again later.
	Work func(ctx context.Context, job Job[In]) (Out, error)

	// Finish stores a result and takes its job out of the source. Results come one
	// at a time, in any order, and none comes for a job that is [Cancelled]. An
	// error cancels the job and stops the run.
	Finish func(Result[In, Out]) error

	// OnChange, if not nil, is told of each state that a job enters, in order. It
	// must be quick, and safe for concurrent use.
	OnChange func(Status)

	// MaxActive bounds the jobs in memory, for a quota that would allow more at once.
	// If it is zero, 10,000.
	MaxActive int
	// Clock is the throttle's clock. If it is nil, the system's.
	Clock clock.Clock

	mu     sync.Mutex
	totals Totals
}

// Totals returns the counts so far, over all runs. It may be called at any time.
func (r *Runner[In, Out]) Totals() Totals {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.totals
}

// Run runs jobs until the source has no more, and returns once all have ended.
//
// It stops early, and returns the reason, if Next or Finish fails or a job meets
// [llmthrottle.ErrExhausted] or [llmthrottle.ErrClosed]. Jobs with no call that may
// have run are then cancelled, and the rest run on. When ctx ends, all are cancelled.
//
// While calls keep failing or timing out and none succeeds, as in an outage or with a
// wrong key, it pulls ever more slowly, down to two jobs a minute.
func (r *Runner[In, Out]) Run(ctx context.Context) error {
	switch {
	case r.Next == nil || r.Work == nil || r.Finish == nil:
		return errors.New("jobs: a Runner needs Next, Work and Finish")
	case r.MaxActive < 0:
		return fmt.Errorf("jobs: MaxActive is %d; leave it zero for the default", r.MaxActive)
	}
	n := &run[In, Out]{Runner: r, finishing: make(chan struct{}, 1)}
	n.gate = newGate(cmp.Or[clock.Clock](r.Clock, clock.System{}), cmp.Or(r.MaxActive, 10_000))
	n.pulling, n.stop = context.WithCancelCause(ctx)
	defer n.stop(nil)

	// The calls must not see a deadline, or the throttle would refuse them ahead of it.
	working, abort := context.WithCancel(llmthrottle.WithClass(context.WithoutCancel(ctx), llmthrottle.Batch))
	defer abort()
	defer context.AfterFunc(ctx, abort)()

	var all sync.WaitGroup
	for n.gate.wait(n.pulling) == nil {
		job, err := r.Next(n.pulling)
		if err != nil {
			if err != io.EOF { //nolint:errorlint // a wrapped EOF is a source that broke
				n.stop(fmt.Errorf("jobs: pulling a job: %w", err))
			}
			break
		}
		p := begin(job.ID, n.gate, n.changed)
		all.Go(func() { n.do(working, job, p) })
	}
	all.Wait()
	return context.Cause(n.pulling)
}

// A run is one call of [Runner.Run].
type run[In, Out any] struct {
	*Runner[In, Out]
	gate      *gate
	pulling   context.Context // ends when the run stops
	stop      context.CancelCauseFunc
	finishing chan struct{} // a lock that a synctest bubble can wait on
}

func (n *run[In, Out]) changed(from State, s Status) {
	n.mu.Lock()
	n.totals.move(from, s.State)
	n.mu.Unlock()
	if n.OnChange != nil {
		n.OnChange(s)
	}
}

// do takes a job to its end.
func (n *run[In, Out]) do(ctx context.Context, job Job[In], p *progress) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(n.pulling, func() { p.withdraw(cancel) })()
	ctx = llmthrottle.WithObserver(ctx, p.observe)

	out, err := n.Work(ctx, job)
	for err != nil {
		wait, again := p.turnedAway()
		if !again || clock.Sleep(ctx, n.gate.clock, wait) != nil {
			break
		}
		out, err = n.Work(ctx, job)
	}

	status, fatal := p.conclude(err, ctx.Err() != nil)
	if fatal != nil {
		n.stop(fmt.Errorf("jobs: job %q: %w", job.ID, fatal))
	}
	if status.State != Cancelled && !n.finish(Result[In, Out]{status, job.Input, out, err}) {
		status.State = Cancelled
	}
	p.end(status)
}

func (n *run[In, Out]) finish(result Result[In, Out]) bool {
	n.finishing <- struct{}{}
	defer func() { <-n.finishing }()
	err := n.Finish(result)
	if err != nil {
		n.stop(fmt.Errorf("jobs: finishing job %q: %w", result.ID, err))
	}
	return err == nil
}
