package observe

import (
	"time"

	"github.com/llmthrottle/llmthrottle/queue"
	"github.com/llmthrottle/llmthrottle/reserve"
)

// An Event is one turn in the life of a call, or news of a pool or the store.
type Event struct {
	Kind Kind
	Time time.Time
	// Record is the call so far. An alert fills in only its Key and Labels.
	Record

	Wait        time.Duration // see each Kind
	Limit       string        // what binds, or the pool of an alert
	From        string        // for FellBack, the model that could not serve
	Utilisation float64       // for an alert
	Err         error         // for Refused, Retried, FellBack, Settled and StoreDown
}

// A Kind is a kind of [Event].
type Kind string

// The kinds. The last event of every call is one Settled.
const (
	// Queued: the call has to wait, and is predicted to start Wait after Time.
	// In observe-only mode it would have waited, and is admitted at once.
	Queued Kind = "queued"
	// Admitted: an attempt is about to be sent, having waited for Wait.
	Admitted Kind = "admitted"
	// Accepted: the provider has taken the attempt.
	Accepted Kind = "accepted"
	// Refused: the limiter turned the call away. It may come back after Wait.
	Refused Kind = "refused"
	// Retried: an attempt failed, and the call will queue again after Wait.
	Retried Kind = "retried"
	// Paused: the provider's answer to this call has closed the key for Wait.
	Paused Kind = "paused"
	// FellBack: the call has moved to the model in its Labels.
	FellBack Kind = "fell_back"
	// Settled: the call has ended, in whatever way, and its Record is complete.
	Settled Kind = "settled"

	// Alert: a pool has been at or above the alert utilisation for five minutes.
	Alert Kind = "alert"
	// AlertCleared: it has fallen below again.
	AlertCleared Kind = "alert_cleared"

	// StoreDown: the fleet's store has failed with Err, and this replica is alone.
	StoreDown Kind = "store_down"
	// StoreUp: it is back.
	StoreUp Kind = "store_up"
)

// Labels say where a call went. A throttle uses a bounded number of them, so they
// are fit to label metrics; past the bound, Provider and Model are [Other].
type Labels struct {
	Provider string `json:"provider"`
	Region   string `json:"region,omitempty"`
	Model    string `json:"model"`
	// Deployment is the name in the request, on Azure and wherever a quota gives
	// the model behind that name.
	Deployment string `json:"deployment,omitempty"`
	// Operation is "chat", "text_completion", "generate_content", "embeddings" or
	// "other". It is empty, as Class is, in the labels of a key.
	Operation string      `json:"operation,omitempty"`
	Class     queue.Class `json:"class,omitempty"`
}

// Other stands for the providers and models beyond the bound on [Labels].
const Other = "other"

// A Record is the account of one call.
type Record struct {
	ID        uint64 `json:"id"`  // unique within a throttle
	Key       string `json:"key"` // in the limiter
	Labels    Labels `json:"labels"`
	Tenant    string `json:"tenant,omitempty"`
	Requested string `json:"requested"` // the model that the caller named
	Served    string `json:"served"`    // the model that it went to, which differs after a fallback

	Attempts int           `json:"attempts"`
	Queued   time.Duration `json:"queued_ns"`  // waiting for admission, over all attempts
	Backoff  time.Duration `json:"backoff_ns"` // waiting between attempts
	Outcome  Outcome       `json:"outcome,omitempty"`

	// The rest describe the latest attempt. Its times run from when it was sent.
	Status     int           `json:"status,omitempty"`  // of the response
	Failure    string        `json:"failure,omitempty"` // a retry.Kind by name, if it failed
	Streamed   bool          `json:"streamed,omitempty"`
	FirstToken time.Duration `json:"first_token_ns"` // of a stream
	Duration   time.Duration `json:"duration_ns"`
	Held       int64         `json:"held"`    // quota tokens taken at admission
	Charged    int64         `json:"charged"` // quota tokens that stayed spent
	Usage      reserve.Usage `json:"usage"`
	Overflowed bool          `json:"overflowed,omitempty"` // dedicated throughput was full, and pay-as-you-go served it
	Cost       float64       `json:"cost,omitempty"`       // of Usage, if the quota has prices
}

// An Outcome is how a call ended. It is empty until then.
type Outcome string

// The outcomes.
const (
	OutcomeSucceeded Outcome = "succeeded"
	OutcomeFailed    Outcome = "failed"    // at the provider, or on the way there
	OutcomeRefused   Outcome = "refused"   // by the limiter
	OutcomeCancelled Outcome = "cancelled" // or abandoned, by the caller
	OutcomeUnknown   Outcome = "unknown"   // it was sent, and the connection broke or a gateway timed out
)
