package jobs

import "time"

// A State is where a job has got to.
type State string

// The states of a job under way follow its latest call, so a retry or a further call
// can take it back to Waiting.
const (
	Waiting   State = "waiting"   // for the quota, or has yet to make a call
	Submitted State = "submitted" // its call has been sent
	Accepted  State = "accepted"  // the provider has taken its call
)

// A job ends in one of these states.
const (
	Done      State = "done"      // its work returned no error
	Failed    State = "failed"    // its work returned an error
	Cancelled State = "cancelled" // the run stopped first, and its source still has it
	Unknown   State = "unknown"   // its call was sent, and may have run
)

// A Status is the state of one job, and when it first reached each stage. The time of
// a stage that it has not reached is zero.
type Status struct {
	ID        string    `json:"id"`
	State     State     `json:"state"`
	Attempts  int       `json:"attempts"` // over all of its calls
	Pulled    time.Time `json:"pulled"`
	Submitted time.Time `json:"submitted,omitzero"`
	Accepted  time.Time `json:"accepted,omitzero"`
	Ended     time.Time `json:"ended,omitzero"`
}

// Totals count jobs by their state. Pulled is always the sum of the rest.
type Totals struct {
	Pulled    int64 `json:"pulled"`
	Waiting   int64 `json:"waiting"`
	Submitted int64 `json:"submitted"`
	Accepted  int64 `json:"accepted"`
	Done      int64 `json:"done"`
	Failed    int64 `json:"failed"`
	Cancelled int64 `json:"cancelled"`
	Unknown   int64 `json:"unknown"`
}

// move counts a job's change of state. A new job comes from the empty state.
func (t *Totals) move(from, to State) {
	if from == "" {
		t.Pulled++
	} else {
		*t.of(from)--
	}
	*t.of(to)++
}

func (t *Totals) of(s State) *int64 {
	switch s {
	case Waiting:
		return &t.Waiting
	case Submitted:
		return &t.Submitted
	case Accepted:
		return &t.Accepted
	case Done:
		return &t.Done
	case Failed:
		return &t.Failed
	case Cancelled:
		return &t.Cancelled
	}
	return &t.Unknown
}
