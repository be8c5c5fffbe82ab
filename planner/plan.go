package planner

import (
	"time"

	"github.com/llmthrottle/llmthrottle/providers"
	"github.com/llmthrottle/llmthrottle/queue"
)

// A Plan is quotas, and the workloads that are to run on them. Throughout, a zero
// field is one that was left out, and errors name fields as a file spells them.
type Plan struct {
	Quotas []providers.Quota
	// SafetyFactor is the share of each limit to plan on, for quotas with no factor
	// of their own. If zero, TargetUtilisation, or else 0.8.
	SafetyFactor float64 `number:"decimal"`
	// TargetUtilisation takes the place of any safety factor that is higher.
	// Unlike one, it never affects a running limiter.
	TargetUtilisation float64 `number:"decimal"`
	// PeakFactor is that of each workload with none of its own, except those of
	// a patient class such as batch, which are taken to be steady.
	PeakFactor float64 `number:"decimal"`

	Workloads []Workload
	Ceilings  []Ceiling

	Providers []providers.Provider `yaml:"-"` // besides the built-in ones
	Classes   []queue.Policy       `yaml:"-"` // add to [queue.Policies], or replace them by name
	// MaxWaiters and MaxBytes bound each queue, as they do in a limiter.
	MaxWaiters int   `yaml:"-"`
	MaxBytes   int64 `yaml:"-"`
}

// A Workload is one kind of traffic. It arrives as calls, as tasks or as journeys,
// and has the rate of only one of them. One that is just a Burst or a Backlog
// needs no rate.
type Workload struct {
	Name string // if empty, its number
	// Class brings its budget and its longest wait. If empty, standard.
	Class queue.Class

	RequestsPerMinute float64
	TasksPerMinute    float64
	JourneysPerMinute float64

	// Call describes each call of a workload of calls or tasks. In a journey, its
	// model, cap and timing are the defaults of the steps.
	Call Call `yaml:",inline"`

	// CallsPerTask is 1 if zero.
	CallsPerTask float64 `number:"decimal"`
	// TokensPerTask may replace the tokens of Call. It is planned at its top.
	TokensPerTask Range
	// OutputShare is the part of TokensPerTask that is output.
	OutputShare float64 `number:"decimal"`

	// A journey makes its Steps in each of its Turns. Personas make it a mix.
	Turns    int
	Steps    []Step
	Personas []Persona

	RetryMultiplier float64 `number:"decimal"` // attempts for each call; if zero, 1
	PeakFactor      float64 `number:"decimal"` // the busiest minute over the average one
	HoursPerDay     float64 `number:"decimal"` // for daily limits and cost; if zero, 24

	// Burst is how many calls, tasks or journeys arrive at once on idle limits.
	Burst float64
	// Backlog is how many of them are waiting on limits that are used up. They may
	// wait outside the limiter's queue, as the items of a job do.
	Backlog float64
	// WaitBudget is the longest that a call should spend in the queue. If it is
	// zero, or its Class waits less, that of its Class.
	WaitBudget time.Duration
}

// A Call is the size and timing of a model call.
type Call struct {
	Model string // the model of a quota, or the quota's name

	InputTokens  float64 // the mean prompt, cached or not
	OutputTokens float64 // the mean output, with reasoning
	// The 95th percentiles, where given, are what capacity is planned on. Cost and
	// service time stay with the means.
	P95InputTokens  float64
	P95OutputTokens float64
	// P95UncachedTokens is the part of the planned prompt that is not read from the
	// cache. If zero, all but CachedTokens.
	P95UncachedTokens float64
	// MaxOutputTokens is the cap that requests name, which some providers charge.
	MaxOutputTokens float64
	// CachedTokens is the part of the prompt that is read from the provider's cache.
	// The first turn of a journey writes it instead.
	CachedTokens float64 `number:"zero"`

	// A call takes ServiceTime, or else FirstToken plus its output at this speed.
	ServiceTime           time.Duration
	FirstToken            time.Duration
	OutputTokensPerSecond float64
}

// A Range is an uncertain number. Min may be left out.
type Range struct{ Min, Max float64 }

// A Step is a call that each turn of a journey makes.
type Step struct {
	Call          Call    `yaml:",inline"`
	Calls         float64 `number:"decimal"` // in each turn; if zero, 1
	HistoryTokens float64 `number:"zero"`    // what each earlier turn adds to the prompt
}

// A Persona is one kind of journey in a mix. What it leaves out is the workload's.
type Persona struct {
	Name   string
	Weight float64 `number:"decimal"` // relative to the other personas
	Turns  int
	Steps  []Step
}

// A Ceiling is a limit of the user's own that calls also pass through, such as an
// API tier, a runtime, a sandbox or a gateway. It counts every token once.
type Ceiling struct {
	Name         string
	Limits       providers.Limits
	SafetyFactor float64  `number:"decimal"` // if zero, the plan's
	Workloads    []string // by name; if empty, all of them
}
