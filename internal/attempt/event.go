// Package attempt is the policy that takes one call from its first admission to
// its end: what to tell the limiter about each attempt, and whether to wait, try
// again, fall back or give up.
//
// The policy is [Call.Step], a function from state, event and time to the next
// action, which never blocks. [Driver.Run] follows it on the caller's goroutine;
// a simulator follows it from an event heap, with [Call.Handle].
package attempt

import (
	"time"

	"github.com/llmthrottle/llmthrottle/limiter"
	"github.com/llmthrottle/llmthrottle/reserve"
	"github.com/llmthrottle/llmthrottle/retry"
)

// An Event is something that happened to a call. The zero Event starts one.
type Event struct {
	Kind Kind

	Reservation limiter.Reservation // for Admitted
	Err         error               // for Refused, Failed and Interrupted
	Readings    []limiter.Reading   // from the response's headers, given once
	Usage       reserve.Usage       // all of it if Completed, else what was seen

	// Unmetered means that a Completed call's usage could not even be guessed.
	Unmetered bool

	// The rest describe a Failed attempt.
	Verdict   retry.Verdict
	Throttle  limiter.Throttle // its After is taken from the Verdict
	Unsent    bool             // the request never left
	Generated bool             // the model had begun to answer, or may have
	Delivered bool             // part of the answer has reached the caller
	Echo      bool             // it is a refusal that adds nothing to an earlier one of its round
}

// A Kind is a kind of [Event].
type Kind uint8

// The kinds, each with the action that it answers.
const (
	Ready       Kind = iota // the call is new, was withdrawn, or has done a Sleep or a Reroute
	Admitted                // Admit
	Refused                 // Admit or Sleep: the limiter or the context ended the wait
	Accepted                // Send: the provider took the call, and the answer will follow
	Completed               // Send or Listen
	Failed                  // Send or Listen
	Interrupted             // Send or Listen: the caller lost interest
)

// Throttles reports whether a failure concerns every call on the key.
func (e *Event) Throttles() bool {
	return e.Verdict.Kind == retry.Throttle || e.Throttle.Daily || e.Throttle.SlowDown
}

// An Action is what to do about an event: Tell the reservation, then do Next.
type Action struct {
	Tell Tell
	Next Next
	Wait time.Duration // for Sleep
	// Err is the result of the call, for Finish, and the reason, for Reroute. It is
	// nil, a refusal, a failure that no retry could help, or a [*retry.Error].
	Err error

	// What the limiter answered, filled in by [Call.Handle].
	Charged int64
	Paused  time.Duration
}

// Next is the next thing for a call to do.
type Next uint8

// The actions.
const (
	Admit   Next = iota + 1 // ask the limiter for [Call.Request]
	Send                    // make one attempt
	Listen                  // wait for the rest of the answer
	Sleep                   // back off, holding nothing
	Reroute                 // point [Call.Request] at the next fallback
	Finish
)

// Tell is what a reservation has to be told.
type Tell uint8

// Each is named after the method of [limiter.Reservation].
const (
	TellNothing Tell = iota
	TellAccept
	TellSettle
	TellAbandon
	TellCancel
	TellReject
	TellThrottled
	TellAbandonAndPause // a throttle cut an answer short, so its tokens do not return
)
