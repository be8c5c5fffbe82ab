package simulate

import (
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// A notation is a way of writing numbers.
type notation struct {
	valid *regexp.Regexp
	plain *strings.Replacer
}

func newNotation(group, point string) notation {
	g, p := "["+group+" '’\u00a0\u202f]", "["+point+"]"
	return notation{
		regexp.MustCompile(`^[-+]?(\d*|[1-9]\d{0,2}(` + g + `\d\d)*(` + g + `\d{3})+)(` + p + `\d*)?$|^[-+]?\d+(` + p + `\d*)?[eE][-+]?\d+$`),
		strings.NewReplacer(group, "", " ", "", "'", "", "’", "", "\u00a0", "", "\u202f", "", point, "."),
	}
}

var decimalPoint, decimalComma = newNotation(",", "."), newNotation(".", ",")

// read returns the numbers in cells, up to the first cell that is not one.
func (n notation) read(cells []string) []float64 {
	numbers := make([]float64, 0, len(cells))
	for _, cell := range cells {
		if _, err := strconv.ParseUint(cell, 10, 64); err != nil {
			if !n.valid.MatchString(cell) {
				break
			}
			cell = n.plain.Replace(cell)
		}
		x, err := strconv.ParseFloat(cell, 64)
		if err != nil {
			break
		}
		numbers = append(numbers, x)
	}
	return numbers
}

// numbers reads a column in the one notation that suits all of it.
func (t *table) numbers(c column) ([]float64, error) {
	cells := t.cells[c]
	point, comma := decimalPoint.read(cells), decimalComma.read(cells)
	switch {
	case max(len(point), len(comma)) < len(cells):
		return nil, t.errorf(c, max(len(point), len(comma)), "is not a number, or is not written as the others are; write it like 1200")
	case len(point) < len(cells):
		return comma, nil
	case len(comma) < len(cells), slices.Equal(point, comma):
		return point, nil
	}
	// Every mark has three digits after it. Tokens are whole, which may settle it.
	fraction := func(x float64) bool { return x != math.Trunc(x) }
	switch tokens := c != timeColumn; {
	case t.delimiter == ',' && (tokens || slices.ContainsFunc(point, fraction)), tokens && slices.ContainsFunc(comma, fraction):
		return point, nil
	case tokens && slices.ContainsFunc(point, fraction):
		return comma, nil
	}
	row := 0
	for point[row] == comma[row] {
		row++
	}
	return nil, t.errorf(c, row, "could be %v or %v; save the column with no thousands separator, and not with three decimals", point[row], comma[row])
}
