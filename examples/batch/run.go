package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"github.com/llmthrottle/llmthrottle/jobs"
)

// A tally counts the lines of the requests file.
type tally struct {
	bad, earlier, pending int // before the run
	succeeded, failed     int // the part of pending that now has a result
}

// run sends each request of the file in that has no result in the file out. When ctx
// ends it sends no more, and waits for the calls in flight.
func run(ctx context.Context, api *api, in, out string, log io.Writer) (err error) {
	file, err := os.Open(in)
	if err != nil {
		return err
	}
	defer file.Close()
	results, err := openResults(out)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, results.Close()) }()

	// A first pass reports the bad lines at once, and sizes the progress bar.
	var n tally
	for r, err := range requests(file) {
		switch {
		case err != nil:
			return err
		case r.problem != nil:
			fmt.Fprintf(log, "%s:%d: %v\n", in, r.line, r.problem)
			n.bad++
		case results.earlier[r.ID]:
			n.earlier++
		default:
			n.pending++
		}
	}
	bar := newBar(log, n.pending)
	next, stop := iter.Pull2(requests(file))
	defer stop()

	runner := jobs.Runner[request, result]{
		Next: func(context.Context) (jobs.Job[request], error) {
			for {
				r, err, ok := next()
				if !ok {
					err = io.EOF
				}
				if err != nil || r.problem == nil && !results.earlier[r.ID] {
					return jobs.Job[request]{ID: r.ID, Input: r}, err
				}
			}
		},
		Work: api.send,
		Finish: func(r jobs.Result[request, result]) error {
			defer bar.Add(1) //nolint:errcheck // the bar is only for show
			switch {
			case errors.Is(r.Err, errKey):
				return r.Err
			case r.Err != nil:
				_ = bar.Clear()
				fmt.Fprintf(log, "%s:%d: left for another run: %v\n", in, r.Input.line, r.Err)
				return nil
			}
			if err := results.add(r.Output); err != nil {
				return err
			}
			if r.Output.succeeded() {
				n.succeeded++
			} else {
				n.failed++
			}
			return nil
		},
	}
	if err = runner.Run(ctx); errors.Is(err, context.Cause(ctx)) {
		err = nil // the report tells whether an interrupt has left anything
	}
	_ = bar.Clear()
	return errors.Join(err, n.report(log))
}

func (n tally) report(log io.Writer) error {
	left := n.pending - n.succeeded - n.failed
	fmt.Fprintf(log, "%d succeeded, %d failed, %d done earlier, %d left, %d bad lines\n", n.succeeded, n.failed, n.earlier, left, n.bad)
	switch {
	case n.bad > 0:
		return errors.New("fix the bad lines and run it again")
	case left > 0:
		return errors.New("run it again for the requests that are left")
	case n.pending+n.earlier == 0:
		return errors.New("the file has no requests")
	}
	return nil
}

func newBar(log io.Writer, total int) *progressbar.ProgressBar {
	file, ok := log.(*os.File)
	if !ok || !term.IsTerminal(int(file.Fd())) {
		log = io.Discard
	}
	return progressbar.NewOptions(max(total, 1),
		progressbar.OptionSetWriter(log), progressbar.OptionThrottle(100*time.Millisecond),
		progressbar.OptionShowCount(), progressbar.OptionShowIts(), progressbar.OptionClearOnFinish())
}
