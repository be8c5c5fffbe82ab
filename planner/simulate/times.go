package simulate

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"time"
)

const day = 24 * time.Hour

// times reads the time column, from any origin.
func (t *table) times(unit time.Duration) ([]time.Duration, error) {
	cells := t.cells[timeColumn]
	if len(decimalPoint.read(cells[:1]))+len(decimalComma.read(cells[:1])) > 0 {
		return t.offsets(unit)
	}
	for i, date := range t.cells[dateColumn] {
		if date != "" && strings.IndexByte(cells[i], ':') <= 2 {
			cells[i], t.dateRead = date+" "+cells[i], true
		}
	}
	dayFirst, monthFirst := readDates(cells, dayFirstLayouts), readDates(cells, monthFirstLayouts)
	switch row := max(len(dayFirst), len(monthFirst)); {
	case row < len(cells) && strings.Count(cells[row], ":") == 1:
		return nil, t.errorf(timeColumn, row, "has lost its seconds or its hour; give the column the format yyyy-mm-dd hh:mm:ss.000 and save it again")
	case row < len(cells):
		return nil, t.errorf(timeColumn, row, "is not a time; write it like 2026-11-30 09:15:46.250, or as a number of seconds")
	case len(dayFirst) < len(cells):
		return monthFirst, nil
	}
	for row := range monthFirst {
		if len(monthFirst) == len(cells) && dayFirst[row] != monthFirst[row] {
			return nil, t.errorf(timeColumn, row, "could have the day or the month first; write dates like 2026-11-30")
		}
	}
	return dayFirst, nil
}

// statedUnit returns the unit of times that the columns' names imply, or zero.
func (t *table) statedUnit() time.Duration {
	h := newHeading(t.names[timeColumn], 0)
	if h.whole == "timestamp" && t.names[inputColumn] == "input_length" { // the format of Mooncake's traces
		return time.Millisecond
	}
	_, suffix := h.match(timeColumn)
	return cmp.Or(timeSuffixes[suffix], timeSuffixes[h.last])
}

// checkArrivals refuses numbers that are likely to be how long each call took: they
// have a name that could mean so, are out of order, and another column has moments
// or dates.
func (t *table) checkArrivals(numbers []float64) error {
	h := newHeading(t.names[timeColumn], 0)
	other := cmp.Or(t.names[momentColumn], t.names[dateColumn])
	if other == "" || !h.mayBeLatency() {
		return nil
	}
	for row := 1; row < len(numbers) && unixUnit(numbers[row]) == 0; row++ {
		if numbers[row] < numbers[row-1] {
			return t.errorf(timeColumn, row, "is out of order, and so may be how long the call took; give the name timestamp to it or to %.40q, whichever has the arrivals", other)
		}
	}
	return nil
}

// unixUnit returns the unit in which x is a Unix time from 2001 to 2096, or zero.
func unixUnit(x float64) time.Duration {
	for unit := time.Second; unit > 0; unit /= 1000 {
		if s := x * unit.Seconds(); 1e9 <= s && s < 4e9 {
			return unit
		}
	}
	return 0
}

// offsets reads times that are numbers.
func (t *table) offsets(unit time.Duration) ([]time.Duration, error) {
	numbers, err := t.numbers(timeColumn)
	if err = cmp.Or(err, t.checkArrivals(numbers)); err != nil {
		return nil, err
	}
	first, last := slices.Min(numbers), slices.Max(numbers)
	if mantissa, _, ok := strings.Cut(t.cells[timeColumn][0], "E+"); ok && len(mantissa) < 11 && unixUnit(last) != 0 {
		return nil, t.errorf(timeColumn, 0, "has lost its last digits; give the column the format of a number and save it again")
	}
	switch unit = cmp.Or(unit, t.statedUnit(), unixUnit(last)); {
	case unit != 0:
	case last-first > 86_400:
		return nil, t.errorf(timeColumn, slices.Index(numbers, last), "is over a day from the start if it is in seconds; set time_unit to 1s or 1ms")
	case 40_000 < first && last < 60_000 && last-first < 31:
		return nil, t.errorf(timeColumn, 0, "may be a spreadsheet's count of days; set time_unit to 24h if so, or else to 1s")
	default:
		unit = time.Second
	}
	times := make([]time.Duration, len(numbers))
	for i, x := range numbers {
		times[i] = time.Duration(math.Round(min((x-first)*float64(unit), float64(2*maxSpan))))
	}
	return times, nil
}

var (
	dayFirstLayouts   = layouts("2/1/2006", "2/1/06", "2.1.2006", "2.1.06", "2-1-2006")
	monthFirstLayouts = layouts("1/2/2006", "1/2/06", "1-2-2006")
)

// layouts returns those of a date and time, with the given dates besides the
// ones that can be read only one way.
func layouts(dates ...string) []string {
	all := []string{time.RFC3339, time.RFC1123, time.RFC1123Z, "2/Jan/2006:15:04:05 -0700", "2006-01-02 15:04:05 -0700 MST", "15:04:05", "3:04:05 PM"}
	for _, date := range append(dates, "2006-1-2", "2006/1/2", "2 Jan 2006", "2-Jan-2006", "2-Jan-06", "2 January 2006", "Jan 2, 2006", "January 2, 2006") {
		for _, between := range []string{" ", "T", ", ", " @ "} {
			for _, zone := range []string{"", " PM", "Z07:00", "Z0700", "Z07", " Z07:00", " Z0700", " UTC"} {
				hour := "15"
				if zone == " PM" {
					hour = "3"
				}
				all = append(all, date+between+hour+":04:05"+zone)
			}
		}
	}
	return all
}

// readDates returns the times in cells from the first, up to the first cell that
// is not one.
func readDates(cells, layouts []string) []time.Duration {
	times := make([]time.Duration, 0, len(cells))
	layouts = slices.Clone(layouts)
	var first, previous time.Time
	for row, cell := range cells {
		var at time.Time
		cell = respell(cell)
		i := slices.IndexFunc(layouts, func(layout string) bool {
			var err error
			at, err = time.ParseInLocation(layout, cell, time.UTC)
			return err == nil
		})
		if i < 0 {
			break
		}
		layouts[0], layouts[i] = layouts[i], layouts[0] // the next is likely to be the same
		if row == 0 {
			first = at
		} else if at.Year() == 0 { // a time of day is on the day that puts it nearest
			at = at.Add(previous.Sub(at).Round(day))
		}
		times, previous = append(times, at.Sub(first)), at
	}
	if first.Year() == 0 && shuffled(times) {
		withinOneDay(times, first.Sub(first.Truncate(day)))
	}
	return times
}

// respell writes the spaces and the half of the day in a cell as layouts have them.
func respell(cell string) string {
	cell = strings.ReplaceAll(cell, "\u202f", " ")
	for _, half := range [...]string{"AM", "PM", "A.M.", "P.M."} {
		if n := len(cell) - len(half); n > 0 && strings.EqualFold(cell[n:], half) {
			return trim(cell[:n]) + " " + half[:1] + "M"
		}
	}
	return cell
}

// shuffled reports whether times go both forwards and backwards by more than the
// calls of an ordered log overtake each other.
func shuffled(times []time.Duration) bool {
	var earliest, latest, forwards, backwards time.Duration
	for _, at := range times {
		earliest, latest = min(earliest, at), max(latest, at)
		forwards, backwards = max(forwards, at-earliest), max(backwards, latest-at)
	}
	return min(forwards, backwards) > time.Hour
}

// withinOneDay places times of day, which count from origin, as if they had been
// read in order of the clock: those after a gap of half a day are of the day before.
func withinOneDay(times []time.Duration, origin time.Duration) {
	for i, at := range times {
		times[i] = ((origin+at)%day + day) % day
	}
	sorted, end := slices.Sorted(slices.Values(times)), day
	for i, at := range sorted[1:] {
		if at-sorted[i] > day/2 {
			end = at
		}
	}
	for i, at := range times {
		if at >= end {
			times[i] -= day
		}
	}
}
