package planner

import "time"

// A Report is what [Evaluate] finds. A call is a first attempt, and rates are a
// minute's.
type Report struct {
	// Fits means that no quota has a problem.
	Fits bool `json:"fits"`
	// Quota names the most utilised quota, to which the next three belong.
	// All four are empty if no limit applies.
	Quota          string  `json:"quota,omitempty"`
	SustainableRPM float64 `json:"sustainable_rpm,omitempty"`
	Binding        string  `json:"binding,omitempty"`
	BindingScope   string  `json:"binding_scope,omitempty"`

	// Quotas has those that a workload uses, in the plan's order.
	Quotas []QuotaReport `json:"quotas"`
	// CostPerDay is the total of the flows that have prices.
	CostPerDay float64 `json:"cost_per_day,omitempty"`
}

// A QuotaReport is the demand on one quota, set against its limits.
type QuotaReport struct {
	Name     string    `json:"name"`
	Verified time.Time `json:"verified,omitzero"`      // when its limits were last checked
	Checked  time.Time `json:"rules_checked,omitzero"` // when the provider's rules were

	Fits     bool     `json:"fits"`
	Problems []string `json:"problems,omitempty"` // why it does not fit
	Warnings []string `json:"warnings,omitempty"` // what the figures assume

	PeakRPM         float64 `json:"peak_rpm"`         // calls that arrive at the peak
	RetryMultiplier float64 `json:"retry_multiplier"` // the mean of its flows

	Limits []LimitReport `json:"limits"`
	// Binding is the Name of the limit with the lowest ceiling, and BindingScope
	// its Scope. With no limits, they and the next three are empty.
	Binding        string  `json:"binding,omitempty"`
	BindingScope   string  `json:"binding_scope,omitempty"`
	Utilisation    float64 `json:"utilisation,omitempty"`
	SustainableRPM float64 `json:"sustainable_rpm,omitempty"` // that ceiling in calls, not attempts
	QueueGrowth    float64 `json:"queue_growth_per_minute"`   // at the peak

	Flows  []Flow  `json:"workloads"`
	Needs  []Need  `json:"needs"`
	Levers []Lever `json:"levers,omitempty"`
}

// A LimitReport is one limit that a quota's calls pass through.
type LimitReport struct {
	Name         string  `json:"name"`            // such as "tpm", "rpm/10s" or "dedicated"
	Scope        string  `json:"scope,omitempty"` // the shared scope or the [Ceiling] that has it
	Amount       float64 `json:"amount"`
	Period       Seconds `json:"period_seconds,omitempty"` // zero for concurrency
	SafetyFactor float64 `json:"safety_factor"`
	// PerAttempt is the requests or quota tokens that an attempt takes or, for
	// concurrency, its seconds.
	PerAttempt float64 `json:"per_attempt"`
	// Utilisation is all demand on the limit, over Amount times SafetyFactor.
	Utilisation float64 `json:"utilisation"`
	// CeilingRPM is the quota's attempts at the peak when the limit is full, if all
	// that share the limit grow in step.
	CeilingRPM float64 `json:"ceiling_rpm"`
}

// A Flow is the calls that one workload makes on one quota.
type Flow struct {
	Workload string `json:"name"`
	Unit     string `json:"unit"` // "call", "task" or "journey"

	// What one Unit comes to, as planned. InputTokens includes CachedTokens. P95
	// means that these and TPM are at 95th percentiles, not means.
	P95          bool    `json:"p95,omitempty"`
	Calls        float64 `json:"calls"`
	InputTokens  float64 `json:"input_tokens"`
	CachedTokens float64 `json:"cached_tokens,omitempty"`
	OutputTokens float64 `json:"output_tokens"`
	// MaxOutputTokens is the sum of the calls' caps, or zero if none names one.
	MaxOutputTokens float64 `json:"max_output_tokens,omitempty"`
	// QuotaTokens is what each of the provider's token limits charges for them.
	QuotaTokens map[string]float64 `json:"quota_tokens,omitempty"`

	// RPM and TPM are averages, before retries and the provider's weights. LowTPM
	// is at the bottom of a range of tokens per task.
	RPM             float64 `json:"rpm"`
	TPM             float64 `json:"tpm"`
	LowTPM          float64 `json:"low_tpm,omitempty"`
	PeakFactor      float64 `json:"peak_factor"`
	RetryMultiplier float64 `json:"retry_multiplier"`

	// ServiceTime excludes any wait in the queue. It and the attempts in flight are
	// zero if the workload has no timing.
	ServiceTime  Seconds `json:"service_seconds,omitempty"`
	InFlight     float64 `json:"in_flight,omitempty"`
	PeakInFlight float64 `json:"peak_in_flight,omitempty"`

	Burst   *Burst   `json:"burst,omitempty"`   // nil if no limit applies
	Backlog *Backlog `json:"backlog,omitempty"` // nil too with no backlog or wait budget
	Cost    *Cost    `json:"cost,omitempty"`    // nil if the quota has no prices
}

// A Burst is what becomes of calls that arrive together on idle limits.
type Burst struct {
	AtOnce float64 `json:"at_once"` // how many pass with no wait
	Limit  string  `json:"limit"`   // what stops the next
	// Last is when the last of the workload's burst of Calls is submitted, after
	// the retries of those before it.
	Calls float64 `json:"calls,omitempty"`
	Last  Seconds `json:"last_submitted_seconds"`
}

// A Backlog is the queue time of calls that find the limits used up.
type Backlog struct {
	Calls float64 `json:"calls,omitempty"`
	// Drain is how long they take with the limits to themselves. Last is how long
	// the last one waits beside the backlogs and arrivals of other workloads.
	// DrainWithArrivals is how long the queue takes to empty while all workloads,
	// this one too, go on at their peak.
	Drain             Seconds `json:"drain_seconds"`
	Last              Seconds `json:"last_submitted_seconds"`
	DrainWithArrivals Seconds `json:"drain_with_arrivals_seconds"`
	// Largest is the most calls for which Last is within Budget.
	Budget  Seconds `json:"wait_budget_seconds,omitempty"`
	Largest float64 `json:"largest_within_budget"`
}

// A Cost is in the currency of the quota's prices. All but PerAttempt include
// retries, each at full price.
type Cost struct {
	PerAttempt float64 `json:"per_attempt"`
	PerUnit    float64 `json:"per_unit"`
	PerDay     float64 `json:"per_day"`
	Backlog    float64 `json:"backlog,omitempty"`
}

// A Need is how much of something to ask the provider for, so that the peak fits
// within the safety factor.
type Need struct {
	Name   string  `json:"name"` // a limit such as "input_tpm", or "gsus" or "ptus"
	Amount float64 `json:"amount"`
	Have   float64 `json:"have,omitempty"`
}

// A Lever is a change towards fitting. Those of one Kind go together.
type Lever struct {
	// Kind is "arrivals" (calls at the peak), "tokens" (that an attempt takes),
	// "retries" (the multiplier) or "quota" (a limit's amount).
	Kind  string  `json:"kind"`
	Limit string  `json:"limit,omitempty"` // for tokens and quota
	From  float64 `json:"from"`
	To    float64 `json:"to"`
	// Enough means that the levers of this Kind make the rate fit with no other.
	Enough bool `json:"enough"`
}
