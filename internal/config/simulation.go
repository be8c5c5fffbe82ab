package config

import "time"

// A Simulation is the settings of "llmthrottle simulate". Package simulate
// documents and checks them.
type Simulation struct {
	Model    string
	Trace    string // a path, from the file's directory
	TimeUnit time.Duration
	Stages   []Stage
	Seed     uint64 `number:"zero"`

	MaxOutputTokens       int
	Timeout               time.Duration
	FirstToken            time.Duration
	OutputTokensPerSecond float64
}

// A Stage with no rate has a Load of 1.
type Stage struct {
	Name              string
	Duration          time.Duration
	Load              *float64 `number:"decimal"`
	RequestsPerMinute *float64
	Burst             int
}
