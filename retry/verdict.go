package retry

import (
	"errors"
	"fmt"
	"time"

	"github.com/cenkalti/backoff/v7"
)

// A Kind is a class of failure. It decides whether another attempt can help.
type Kind uint8

// The kinds. The zero Kind is not retried.
const (
	Final     Kind = iota // the request itself is at fault
	Throttle              // the caller is over a rate limit
	Overload              // the provider is short of capacity
	Transient             // a passing fault, such as a 500 or a failed dial
	TooLarge              // the request can never fit the limit
	Exhausted             // billing, a spend cap or a daily quota
	Unknown               // the request was sent and its outcome is not known
)

var kindNames = [...]string{
	Final: "final", Throttle: "throttle", Overload: "overload", Transient: "transient",
	TooLarge: "too_large", Exhausted: "exhausted", Unknown: "unknown",
}

// String returns a name fit for a log or a metric label, such as "too_large".
func (k Kind) String() string {
	if int(k) < len(kindNames) {
		return kindNames[k]
	}
	return fmt.Sprintf("Kind(%d)", uint8(k))
}

// A Verdict classifies one failed attempt.
type Verdict struct {
	Kind  Kind
	After time.Duration // the least wait that the server asked for, or zero
}

func (v Verdict) String() string {
	if v.After > 0 {
		return fmt.Sprintf("%v, retry after %v", v.Kind, v.After)
	}
	return v.Kind.String()
}

// Mark returns an error that reads and matches as err does, and carries v for
// [VerdictOf]. If err is nil, so is the result.
func Mark(err error, v Verdict) error {
	if err == nil {
		return nil
	}
	return &marked{err, v}
}

type marked struct {
	error
	verdict Verdict
}

func (m *marked) Unwrap() error { return m.error }

// VerdictOf returns the verdict that err carries, if it carries one. Besides
// those given by [Mark], it finds Final in a [backoff.Permanent] error and in
// one whose RetryableError method reports false, such as an [Error]. The
// outermost verdict wins, so that nested loops do not multiply their attempts.
func VerdictOf(err error) (v Verdict, ok bool) {
	for ; err != nil; err = errors.Unwrap(err) {
		if e, ok := err.(interface{ Is(error) bool }); ok && e.Is(backoff.ErrPermanent) {
			return Verdict{Kind: Final}, true
		}
		switch e := err.(type) { //nolint:errorlint // one link at a time, to find the outermost
		case *marked:
			return e.verdict, true
		case interface{ RetryableError() bool }:
			if !e.RetryableError() {
				return Verdict{Kind: Final}, true
			}
		case interface{ Unwrap() []error }:
			for _, branch := range e.Unwrap() {
				if v, ok = VerdictOf(branch); ok {
					return v, true
				}
			}
		}
	}
	return Verdict{}, false
}
