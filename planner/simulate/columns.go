package simulate

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
)

// A column is one of the things that a trace says about a call.
type column int

const (
	timeColumn column = iota
	inputColumn
	outputColumn
	classColumn  // optional, as are all that follow
	dateColumn   // for a time that is only the time of day
	cachedColumn // the part of the input that was read from the cache

	// These are tokens that some providers leave out of the input or the output.
	cacheReadColumn
	cacheWriteColumn
	toolUseColumn
	thoughtsColumn

	momentColumn // a date or a Unix time under any name, beside a time that is neither
	columns
)

// needed names the columns that every trace has.
var needed = [...]string{timeColumn: "time", inputColumn: "input", outputColumn: "output"}

// aliases are the names of each column as [plain] writes them, best first. Beside
// a timestamp, "time" may be how long the call took; beside input_tokens, "input"
// is likely to be the text.
var aliases = [columns][]string{
	timeColumn:   {"timestamp", "ts", "starttime", "startedat", "arrivaltime", "datetime", "createdat", "time", "start", "arrival", "created", "offset", "elapsed", "t", "seconds", "requesttime", "date"},
	inputColumn:  {"inputtokens", "prompttokens", "contexttokens", "requesttokens", "inputlength", "inputtokencount", "prompttokencount", "tokensin", "input", "totalinputtokens"},
	outputColumn: {"outputtokens", "completiontokens", "generatedtokens", "responsetokens", "outputlength", "outputtokencount", "candidatestokencount", "tokensout", "output", "totaloutputtokens"},
	classColumn:  {"class"},
	dateColumn:   {"date"},
	cachedColumn: {"cachedtokens", "cachedcontenttokencount", "totalcachedtokens", "promptcachehittokens", "cachedinputtokens", "cachereadtokens", "cachereadinputtokens"},

	cacheReadColumn:  {"cachereadinputtokens", "cachereadinputtokencount"},
	cacheWriteColumn: {"cachecreationinputtokens", "cachewriteinputtokens", "cachewriteinputtokencount"},
	toolUseColumn:    {"tooluseprompttokencount", "totaltoolusetokens"},
	thoughtsColumn:   {"thoughtstokencount", "totalthoughttokens"},
}

// latencies are the aliases of the time that could also mean how long the call took.
var latencies = []string{"time", "elapsed", "t", "seconds", "requesttime"}

// The columns that add up to each of a call's counts of tokens.
var (
	inputParts  = []column{inputColumn, cacheReadColumn, cacheWriteColumn, toolUseColumn}
	outputParts = []column{outputColumn, thoughtsColumn}
	cachedParts = []column{cachedColumn, cacheReadColumn}
)

// timeSuffixes are what may follow the name of the time: its unit or its zone.
var timeSuffixes = map[string]time.Duration{
	"": 0, "utc": 0, "ns": time.Nanosecond, "us": time.Microsecond,
	"ms": time.Millisecond, "millis": time.Millisecond, "milliseconds": time.Millisecond,
	"s": time.Second, "sec": time.Second, "secs": time.Second, "seconds": time.Second,
	"min": time.Minute, "minutes": time.Minute,
}

// plain returns a name's letters and digits, in lower case.
func plain(name string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return unicode.ToLower(r)
		}
		return -1
	}, name)
}

// A heading is a name in a trace, which may be a path such as usage.prompt_tokens.
type heading struct {
	name        string
	index       int
	whole, last string // the path and its end, in plain
	parent      string // the rest of it
}

func newHeading(name string, index int) heading {
	end := strings.LastIndexByte(name, '.') + 1
	return heading{trim(name), index, plain(name), plain(name[end:]), strings.ToLower(trim(name[:end]))}
}

// match returns which of c's aliases h is, or -1, and what follows the alias.
func (h *heading) match(c column) (rank int, suffix string) {
	for rank, alias := range aliases[c] {
		for _, name := range [...]string{h.last, h.whole} {
			if rest, ok := strings.CutPrefix(name, alias); ok {
				if _, known := timeSuffixes[rest]; rest == "" || known && c == timeColumn {
					return rank, rest
				}
			}
		}
	}
	return -1, ""
}

func (h *heading) mayBeLatency() bool {
	rank, _ := h.match(timeColumn)
	return rank >= 0 && slices.Contains(latencies, aliases[timeColumn][rank])
}

// merit returns how good h is for c, where lower is better, or nil if it is not c.
// Of two with one alias, the better is a count in a usage object, or else the plainer.
func (h *heading) merit(c column) []int {
	rank, suffix := h.match(c)
	if rank < 0 {
		return nil
	}
	if h.parent != "" && suffix != "" { // such as response.time_ms
		rank += len(aliases[c])
	}
	outside := 1
	if c != timeColumn && strings.HasSuffix(strings.TrimSuffix(plain(h.parent), "metadata"), "usage") {
		outside = 0
	}
	return []int{rank, outside, strings.Count(h.parent, "."), min(len(suffix), 1)}
}

// choose returns the index of the best of the eligible headings for c, or -1. It
// fails if two are as good.
func choose(c column, headings []heading, eligible func(*heading) bool) (at int, err error) {
	at = -1
	var best []int
	for i := range headings {
		h := &headings[i]
		switch merit := h.merit(c); {
		case merit == nil || !eligible(h):
		case at < 0 || slices.Compare(merit, best) < 0:
			at, best, err = i, merit, nil
		case h.whole == headings[at].whole:
			err = fmt.Errorf("%.40q appears twice; rename one", h.name)
		case slices.Equal(merit, best) && c != dateColumn:
			err = fmt.Errorf("%.60q and %.60q could be the same thing; rename or remove the one that is not to be read", headings[at].name, h.name)
		}
	}
	return at, err
}

// A layout is the index of each column among a trace's names, or -1.
type layout [columns]int

// locate finds the columns among names, with the help of the values of one call
// if there are any. It fails if two names would do equally well for one.
func locate(names, values []string) (at layout, err error) {
	headings := make([]heading, len(names))
	for i, name := range names {
		headings[i] = newHeading(name, i)
	}
	holdsMoment := func(h *heading) bool { return h.index < len(values) && isMoment(trim(values[h.index])) }
	dated := slices.ContainsFunc(headings, func(h heading) bool { return h.merit(timeColumn) != nil && holdsMoment(&h) })
	for c := range momentColumn {
		var tie error
		at[c], tie = choose(c, headings, func(h *heading) bool {
			if c == timeColumn { // beside a moment, a mere number may be how long the call took
				return !dated || holdsMoment(h) || !h.mayBeLatency()
			}
			for _, parts := range [...][]column{inputParts, outputParts} {
				if main := parts[0]; slices.Contains(parts[1:], c) && at[main] >= 0 {
					return headings[at[main]].leavesOut(h)
				}
			}
			return true
		})
		err = cmp.Or(err, tie)
	}
	if at[dateColumn] == at[timeColumn] {
		at[dateColumn] = -1
	}
	if at[cacheReadColumn] >= 0 {
		at[cachedColumn] = -1
	}
	if at[momentColumn] = -1; !dated {
		at[momentColumn] = slices.IndexFunc(headings, func(h heading) bool { return holdsMoment(&h) && !strings.HasSuffix(h.last, "id") })
	}
	return at, err
}

// leavesOut reports whether the count h is without that of part. OpenAI's names are
// for totals, even where a gateway has put another provider's beside them.
func (h *heading) leavesOut(part *heading) bool {
	return h.parent == part.parent && h.last != "prompttokens" && h.last != "completiontokens"
}

var clockTime = regexp.MustCompile(`(?i)(^|[\s,:_T-])\d\d?:[0-5]\d($|[\s.,:+Z-]|[ap]\.?m)`)

// isMoment reports whether a cell looks like a time on a clock, or a Unix time.
func isMoment(cell string) bool {
	x, _ := strconv.ParseFloat(strings.Replace(cell, ",", ".", 1), 64)
	return unixUnit(x) != 0 || len(cell) < 50 && clockTime.MatchString(cell)
}

// missing returns the error for the first column that is needed and not found.
func missing(found func(column) bool) error {
	for c, name := range needed {
		if !found(column(c)) {
			return fmt.Errorf("%s is missing; a trace needs time, input and output, under those names or such as timestamp, prompt_tokens and completion_tokens", name)
		}
	}
	return nil
}
