package simulate

import (
	"bytes"
	"encoding/csv"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/tidwall/gjson"
)

// A table is the text of a trace's columns.
type table struct {
	names     [columns]string // as the file has them
	cells     [columns][]string
	lines     []int
	delimiter rune   // a comma, for JSON
	blank     string // what a cell with no text is said to be
	dateRead  bool   // some time had no date of its own
}

func (t *table) errorf(c column, row int, format string, args ...any) error {
	if t.cells[c][row] == "" {
		return fmt.Errorf("line %d: %s is %s; fill it in, or remove the line", t.lines[row], t.names[c], t.blank)
	}
	return fmt.Errorf("line %d: %s %.40q %s", t.lines[row], t.names[c], t.cells[c][row], fmt.Sprintf(format, args...))
}

// add appends the row whose columns are at the given indexes of names and values.
func (t *table) add(line int, at layout, names, values []string) error {
	if len(t.lines) == MaxCalls {
		return fmt.Errorf("line %d: the trace has over %d calls; keep only its busiest part", line, MaxCalls)
	}
	for c, i := range at {
		if i >= 0 && t.cells[c] == nil {
			t.names[c], t.cells[c] = trim(names[i]), make([]string, len(t.lines), len(t.lines)+1)
		}
		value := ""
		if 0 <= i && i < len(values) {
			value = trim(values[i])
		}
		if t.has(column(c)) {
			t.cells[c] = append(t.cells[c], value)
		}
	}
	t.lines = append(t.lines, line)
	return nil
}

// has reports whether any row has c.
func (t *table) has(c column) bool { return t.cells[c] != nil }

// cell returns the text of an optional column in a row.
func (t *table) cell(c column, row int) string {
	if !t.has(c) {
		return ""
	}
	return t.cells[c][row]
}

// trim removes the spaces and invisible marks around s.
func trim(s string) string {
	return strings.TrimFunc(s, func(r rune) bool { return unicode.IsSpace(r) || r > unicode.MaxASCII && unicode.Is(unicode.Cf, r) })
}

// opensJSON matches an array of objects, or a line that begins an object. In CSV,
// the quote would be doubled.
var opensJSON = regexp.MustCompile(`^\s*(\{|\[\s*[{\]])|\n\{"\w`)

func readTable(data []byte) (*table, error) {
	if !bytes.Contains(data, []byte("\n")) {
		data = bytes.ReplaceAll(data, []byte("\r"), []byte("\n"))
	}
	switch head := data[:min(len(data), 512)]; {
	case bytes.IndexByte(head, 0) >= 0:
		return nil, errors.New("line 1: the file has NUL bytes, as UTF-16, workbooks and archives do; save it as CSV or JSON Lines in UTF-8")
	case len(bytes.TrimSpace(data)) == 0:
		return new(table), nil
	case opensJSON.Match(head):
		return readJSON(data)
	}
	return readCSV(data)
}

func newCSVReader(data []byte, delimiter rune) *csv.Reader {
	r := csv.NewReader(bytes.NewReader(data))
	r.Comma, r.FieldsPerRecord, r.TrimLeadingSpace = delimiter, -1, delimiter != '\t'
	return r
}

// A header is the row that names the columns of a CSV file.
type header struct {
	names     []string
	delimiter rune
	line, end int // its number, and the offset after it
}

// findHeader looks past any title for the header. If there is none, the error is
// about the line that came nearest.
func findHeader(data []byte) (h header, err error) {
	const searched = 30
	most := -1
	for line := range bytes.Lines(data) {
		if h.line, h.end = h.line+1, h.end+len(line); h.line > searched {
			break
		}
		for _, h.delimiter = range ",;\t|" {
			h.names, _ = newCSVReader(line, h.delimiter).Read() // a line that is not CSV is not the header
			at, _ := locate(h.names, nil)                       // the first call may settle a tie
			problem := missing(func(c column) bool { return at[c] >= 0 })
			if problem == nil {
				return h, nil
			}
			if found := len(slices.DeleteFunc(at[:], func(i int) bool { return i < 0 })); found > most {
				most, err = found, fmt.Errorf("line %d: in the header, %w", h.line, problem)
			}
		}
	}
	return h, err
}

func readCSV(data []byte) (*table, error) {
	h, err := findHeader(data)
	if err != nil {
		return nil, err
	}
	t, r := &table{delimiter: h.delimiter, blank: "empty"}, newCSVReader(data[h.end:], h.delimiter)
	r.ReuseRecord = true
	filled := func(cell string) bool { return trim(cell) != "" }
	var at layout
	for {
		row, err := r.Read()
		if e, ok := errors.AsType[*csv.ParseError](err); ok {
			return nil, fmt.Errorf("line %d: %w; put the field in quotes, and double each quote within it", h.line+e.StartLine, e.Err)
		} else if err != nil {
			return t, nil // the end: reading from memory cannot fail
		}
		line, _ := r.FieldPos(0)
		line += h.line
		switch first := trim(row[0]); {
		case !slices.ContainsFunc(row, filled), len(row) == 1 && first[0] == '#':
		case first == trim(h.names[0]) && slices.Equal(row[1:], h.names[1:]): // files were joined
		case len(row) > len(h.names) && slices.ContainsFunc(row[len(h.names):], filled):
			return nil, fmt.Errorf("line %d: there are %d fields, but %d in the header; put quotes around any that contains %q", line, len(row), len(h.names), h.delimiter)
		default:
			if len(t.lines) == 0 {
				if at, err = locate(h.names, row); err != nil {
					return nil, fmt.Errorf("line %d: in the header, %w", h.line, err)
				}
			}
			if err := t.add(line, at, h.names, row); err != nil {
				return nil, err
			}
		}
	}
}

func readJSON(data []byte) (*table, error) {
	t, d := &table{delimiter: ',', blank: "missing or null"}, json.NewDecoder(bytes.NewReader(data))
	if bytes.TrimSpace(data)[0] == '[' {
		_, _ = d.Token() // it is the bracket
	}
	var (
		raw           json.RawMessage
		o             object
		known         []string // the names that at was found for
		at            layout
		line, counted = 1, 0
	)
	for {
		more := d.More()
		start := len(data) - len(bytes.TrimLeft(data[d.InputOffset():], ", \t\r\n"))
		line, counted = line+bytes.Count(data[counted:start], []byte("\n")), start
		if rest := data[start:]; !more && len(bytes.Trim(rest, "] \t\r\n")) == 0 {
			return t, nil
		}
		err := d.Decode(&raw)
		if errors.Is(err, io.ErrUnexpectedEOF) {
			return nil, fmt.Errorf("line %d: the JSON is cut short; remove the line", line)
		} else if err != nil {
			return nil, fmt.Errorf("line %d: not JSON: %w", line, err)
		}
		o.names, o.values = o.names[:0], o.values[:0]
		if o.flatten("", gjson.ParseBytes(raw), 3); known == nil || !slices.Equal(o.names, known) {
			if at, err = locate(o.names, o.values); err != nil {
				return nil, fmt.Errorf("line %d: %w", line, err)
			}
			known = slices.Clone(o.names)
		}
		if err := t.add(line, at, o.names, o.values); err != nil {
			return nil, err
		}
	}
}

// An object is the plain values in a JSON object, by their paths.
type object struct{ names, values []string }

func (o *object) flatten(prefix string, v gjson.Result, depth int) {
	v.ForEach(func(key, value gjson.Result) bool {
		switch {
		case value.Type != gjson.JSON:
			o.names, o.values = append(o.names, prefix+key.Str), append(o.values, value.String())
		case value.IsObject() && depth > 0:
			o.flatten(prefix+key.Str+".", value, depth-1)
		}
		return true
	})
}
