package simulate

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/llmthrottle/llmthrottle/queue"
)

// The bounds of a trace or of staged load.
const (
	MaxCalls      = 2_000_000
	MaxTraceBytes = 1 << 30

	maxAttempts = 2 * MaxCalls
	maxSpan     = 366 * 24 * time.Hour
	maxTokens   = 100_000_000 // in one call
)

// A Call is one model call in a trace.
type Call struct {
	At            time.Duration // when it arrives, from the start
	Input, Output int           // tokens, with those cached and those of reasoning
	Cached        int           // the part of Input that is read from the provider's cache
	Class         queue.Class   // if empty, standard
	Line          int           // in the file that it came from, for errors
}

// ReadTrace reads a log of calls, and returns them in order of time with the first
// at zero. An error names the line and the cause.
//
// The log is CSV with a header, JSON Lines or a JSON array, in UTF-8. It needs a
// time, input tokens and output tokens under any of their usual names, and may
// have a class. Cached and thinking tokens are read as each provider reports them.
// Anything else is ignored.
//
// A time is a date and time, a Unix time, or a number of units from any origin.
// If unit is zero, it is the one in the column's name, as in time_ms, or else
// seconds.
func ReadTrace(r io.Reader, unit time.Duration) ([]Call, error) {
	calls, _, err := ReadTraceColumns(r, unit)
	return calls, err
}

// ReadTraceColumns is [ReadTrace], and also says where in the log it found "time",
// "input", "output" and, if it has them, "cached" and "class". Where several
// columns make up one of these, their names are joined by " + ".
func ReadTraceColumns(r io.Reader, unit time.Duration) ([]Call, map[string]string, error) {
	t, err := loadTable(r)
	if err != nil {
		return nil, nil, err
	}
	calls, err := t.calls(unit)
	return calls, t.origins(), err
}

func loadTable(r io.Reader) (*table, error) {
	data, err := io.ReadAll(io.LimitReader(r, MaxTraceBytes+1))
	if err != nil {
		return nil, err
	}
	t, err := readTable(bytes.TrimPrefix(data, []byte("\ufeff")))
	switch {
	case len(data) > MaxTraceBytes:
		return nil, errors.New("the trace is over 1 GiB; keep only its busiest part, or only the columns that are read")
	case err != nil:
		return nil, err
	case len(t.lines) == 0:
		return nil, errors.New("the trace has no calls")
	}
	if err := missing(t.has); err != nil {
		return nil, fmt.Errorf("line %d: %w", t.lines[0], err)
	}
	return t, nil
}

func (t *table) origins() map[string]string {
	origins := map[string]string{}
	for what, parts := range map[string][]column{
		"time": {dateColumn, timeColumn}, "class": {classColumn}, "input": inputParts, "output": outputParts, "cached": cachedParts,
	} {
		for _, c := range parts {
			if t.has(c) && (c != dateColumn || t.dateRead) {
				origins[what] = strings.TrimPrefix(origins[what]+" + "+t.names[c], " + ")
			}
		}
	}
	return origins
}

func (t *table) calls(unit time.Duration) ([]Call, error) {
	times, timeErr := t.times(unit)
	input, inputErr := t.tokens(inputParts)
	output, outputErr := t.tokens(outputParts)
	cached, cachedErr := t.tokens(cachedParts)
	if err := cmp.Or(timeErr, inputErr, outputErr, cachedErr); err != nil {
		return nil, err
	}

	calls := make([]Call, len(times))
	for i := range calls {
		if cached[i] > input[i] {
			return nil, t.errorf(cachedColumn, i, "is more than %s, of which it should be a part; if they are counted apart, name them cache_read_input_tokens and input_tokens", t.names[inputColumn])
		}
		calls[i] = Call{times[i], input[i], output[i], cached[i], queue.Class(t.cell(classColumn, i)), t.lines[i]}
	}
	slices.SortStableFunc(calls, byTime)
	first, last := calls[0], calls[len(calls)-1]
	if float64(last.At)-float64(first.At) > float64(maxSpan) {
		return nil, fmt.Errorf("line %d: %s is over a year after that of line %d; correct one of them, or time_unit", last.Line, t.names[timeColumn], first.Line)
	}
	for i := range calls {
		calls[i].At -= first.At
	}
	return calls, nil
}

func byTime(a, b Call) int { return cmp.Compare(a.At, b.At) }

// noValue matches what databases, data frames and logs write for a missing number.
var noValue = regexp.MustCompile(`(?i)^(|-|\\N|null|none|nan|n/?a)$`)

// tokens returns the sum of some columns in each row. A cell may have no value if its
// column is optional, or if the call did nothing but think.
func (t *table) tokens(parts []column) ([]int, error) {
	sums := make([]int, len(t.lines))
	for _, c := range parts {
		for row, cell := range t.cells[c] {
			thought := c == outputColumn && t.has(thoughtsColumn) && !noValue.MatchString(t.cell(thoughtsColumn, row))
			if (c >= classColumn || thought) && noValue.MatchString(cell) {
				t.cells[c][row] = "0"
			}
		}
		counts, err := t.numbers(c)
		if err != nil {
			return nil, err
		}
		for row, n := range counts {
			if n != math.Trunc(n) || n < 0 || n > maxTokens {
				return nil, t.errorf(c, row, "must be a whole number of tokens from 0 to %d", maxTokens)
			}
			sums[row] += int(n)
		}
	}
	return sums, nil
}
