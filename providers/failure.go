package providers

import (
	"cmp"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/llmthrottle/llmthrottle/limiter"
	"github.com/llmthrottle/llmthrottle/retry"
)

// MaxErrorBody is the most of a body that [Entry.Classify] reads.
const MaxErrorBody = 64 << 10

// A Failure is what a provider's error means.
type Failure struct {
	Verdict  retry.Verdict
	Throttle limiter.Throttle // if Throttled
	// Code is the provider's short name for the error, or else its status. It is
	// never free text, so it is fit for a log or a label.
	Code string
	// Readings are the limits that the error's body states.
	Readings []limiter.Reading
	// MayHaveRun means that a gateway stopped waiting for the call, whose charge
	// therefore stands. Unless it is final, the verdict is [retry.Unknown].
	MayHaveRun bool
}

// Throttled reports whether the error is about the key rather than the call, so
// that the limiter should be told with [limiter.Reservation.Throttled].
func (f *Failure) Throttled() bool { return f.Verdict.Kind == retry.Throttle || f.Throttle.Daily }

// A Sign is one way to know an error. It matches when all of its Status, Code
// and Text that are set match.
type Sign struct {
	Status int
	Code   string // any of the error's codes and types, in any case
	Text   string // a part of its message, in any case

	Kind     retry.Kind
	Unit     limiter.Unit // if zero, it is looked for in the message
	SlowDown bool         // as in limiter.Throttle
	Daily    bool         // as in limiter.Throttle; it goes with retry.Exhausted

	wary bool // Text does not count where the error may be quoting the request
}

func (s *Sign) matches(r *report) bool {
	return (s.Status == 0 || s.Status == r.status) && r.says(s.Text, s.wary) && (s.Code == "" || r.has(s.Code))
}

// wary returns the signs, made not to match a prompt that an error quotes.
func wary(signs []Sign) []Sign {
	for i := range signs {
		signs[i].wary = true
	}
	return signs
}

// A report is an error, whatever envelope it came in.
type report struct {
	status int
	codes  []string // the most specific first
	text   string   // in lower case
	err    gjson.Result
}

// says reports whether the message contains text. A validation error may quote the
// prompt, so there a wary reader wants it to open the message, or one that a gateway
// has wrapped.
func (r *report) says(text string, wary bool) bool {
	before, _, found := strings.Cut(r.text, text)
	if !found || !wary || r.status != http.StatusBadRequest && r.status != http.StatusUnprocessableEntity {
		return found
	}
	before = strings.TrimRight(strings.TrimSuffix(before, "your "), `"':\ `)
	return before == "" || strings.HasSuffix(before, `"message`) || strings.HasSuffix(before, "'message")
}

func (r *report) has(code string) bool {
	return slices.ContainsFunc(r.codes, func(c string) bool { return strings.EqualFold(c, code) })
}

// Classify reads an error response. The call, which may be nil, helps to tell
// one that can never fit from one that came too soon.
func (e *Entry) Classify(call *Call, status int, h http.Header, body []byte, now time.Time) Failure {
	body, _ = inflated(h, body[:min(len(body), MaxErrorBody)], MaxErrorBody)
	kind, _, _ := strings.Cut(first(h, "X-Amzn-Errortype"), ":")
	return e.classify(call, readReport(status, kind, string(body)), h, now)
}

func readReport(status int, kind, body string) *report {
	r := &report{status: status}
	body = strings.TrimSpace(strings.TrimPrefix(body, byteOrderMark))
	if _, data, ok := strings.Cut(body, "data:"); ok && body[0] != '{' && body[0] != '[' {
		body = data // an error in the form of a stream
	}
	root := gjson.Parse(body)
	if root.IsArray() {
		root = root.Get("0")
	}
	r.err = root
	for _, path := range [...]string{"response.error", "error"} {
		if v := root.Get(path); v.IsObject() {
			r.err = v
		}
	}
	for _, v := range [...]gjson.Result{
		r.err.Get("details.error_code"), r.err.Get("metadata.limit_source"), {Type: gjson.String, Str: kind},
		r.err.Get("code"), r.err.Get("status"), r.err.Get("type"), r.err.Get("__type"),
		r.err.Get("status_code"), r.err.Get("statusCode"),
	} {
		code := v.String()
		code = code[strings.LastIndexByte(code, '#')+1:]
		if n, err := strconv.Atoi(code); err == nil {
			if r.status < 400 && n >= 400 && n < 600 {
				r.status = n
			}
		} else if isCode(code) && code != "error" {
			r.codes = append(r.codes, code)
		}
	}
	if r.text = body; root.IsObject() {
		r.text = r.err.Get("message").Str + r.err.Get("Message").Str + root.Get("error").Str + root.Get("detail").Str
	}
	r.text = strings.ToLower(r.text)
	return r
}

func isCode(s string) bool {
	return s != "" && len(s) <= 48 && !strings.ContainsFunc(s, func(c rune) bool {
		return c != '_' && c != '.' && (c < '0' || c > '9') && (c < 'a' || c > 'z') && (c < 'A' || c > 'Z')
	})
}

func (e *Entry) classify(call *Call, r *report, h http.Header, now time.Time) Failure {
	var sign Sign // final, unless one matches
	if i := slices.IndexFunc(e.Provider.Errors, func(s Sign) bool { return s.matches(r) }); i >= 0 {
		sign = e.Provider.Errors[i]
	}
	f := Failure{Code: "error"}
	if len(r.codes) > 0 {
		f.Code = strings.Clone(r.codes[0])
	} else if r.status > 0 {
		f.Code = strconv.Itoa(r.status)
	}
	f.Verdict = retry.Verdict{Kind: sign.Kind, After: cmp.Or(retry.ParseAfter(h, now), r.hint(h, now))}
	f.Throttle = limiter.Throttle{Unit: sign.Unit, SlowDown: sign.SlowDown, Daily: sign.Daily}
	if (r.status == http.StatusGatewayTimeout || r.status == 524) && (sign.Kind == retry.Transient || sign.Kind == retry.Overload) {
		f.Verdict.Kind, f.MayHaveRun = retry.Unknown, true
	}

	if sign.Kind == retry.Throttle || sign.Kind == retry.TooLarge {
		f.Throttle.Unit = cmp.Or(sign.Unit, r.unit(h))
		e.readStatedLimit(&f, r)
		e.readViolations(&f, r)
	}
	refused := first(h, "X-Should-Retry") == "false"
	switch kind := &f.Verdict.Kind; {
	case *kind == retry.Throttle && f.spentForToday():
		*kind, f.Throttle.Daily = retry.Exhausted, true
	case *kind == retry.Throttle && e.neverFits(call, &f, h, refused, now):
		*kind = retry.TooLarge
	case refused && (*kind == retry.Transient || *kind == retry.Overload || *kind == retry.Unknown):
		*kind = retry.Final
	case *kind == retry.Final && first(h, "X-Should-Retry") == "true":
		*kind = retry.Transient
	case f.Throttle.Daily && e.Provider.Midnight != nil: // whatever the hint says
		y, m, d := now.In(e.Provider.Midnight).Date()
		f.Verdict.After = time.Date(y, m, d+1, 0, 0, 0, 0, e.Provider.Midnight).Sub(now)
	}
	if kind := f.Verdict.Kind; kind == retry.Final || kind == retry.TooLarge {
		f.Verdict.After = 0
	}
	if f.Throttle.After = f.Verdict.After; !f.Throttled() {
		f.Throttle = limiter.Throttle{}
	}
	return f
}

// spentForToday reports whether a refusal that reads like a rate limit is by a daily
// one, and for more than a brief wait.
func (f *Failure) spentForToday() bool {
	return f.Verdict.After > limiter.LongestPause && slices.ContainsFunc(f.Readings, func(r limiter.Reading) bool { return r.Limit.Per == day })
}

// neverFits reports whether a refusal that reads like a rate limit is of a call
// larger than the limit. Most providers use the same words for both.
func (e *Entry) neverFits(call *Call, f *Failure, h http.Header, refused bool, now time.Time) bool {
	if f.Throttle.Unit == limiter.Requests {
		return false
	}
	for _, r := range e.Readings(slices.Clip(f.Readings), h, sentAt(h, now)) {
		l := &r.Limit
		if l.Unit != limiter.Tokens || l.Amount == 0 || l.Rule.Weights.Input == 0 {
			continue
		}
		full := r.Remaining == l.Amount
		if full && refused && f.Verdict.After == 0 && f.Throttle.Unit == limiter.Tokens {
			return true
		}
		if call == nil || call.Estimate.Cacheable { // cache reads may be free
			continue
		}
		// Unless the pool was full, the guess must leave room for doubt. And a
		// bucket may yet take such a call, as debt.
		const doubt = 1.5
		size := float64(call.Estimate.Input+call.Estimate.Text) / l.Amount
		if full && size > 1 || l.Shape != limiter.Bucket && size > doubt {
			return true
		}
	}
	return false
}
