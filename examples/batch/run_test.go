package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"

	"github.com/llmthrottle/llmthrottle"
	"github.com/llmthrottle/llmthrottle/clock"
	"github.com/llmthrottle/llmthrottle/providers/providertest"
)

// line returns a request whose body names its id, as the user.
func line(id string) string {
	return fmt.Sprintf(`{"custom_id":%q,"method":"POST","url":"/v1/chat/completions","body":{"model":"m","user":%[1]q,"messages":[{"role":"user","content":"Hi"}]}}`+"\n", id)
}

// A rig is a directory of files, and a provider in memory.
type rig struct {
	*testing.T
	in, out  string
	provider *providertest.Provider
}

func newRig(t *testing.T, requests string) *rig {
	dir := t.TempDir()
	r := &rig{t, filepath.Join(dir, "in.jsonl"), filepath.Join(dir, "out.jsonl"), providertest.New(providertest.Config{})}
	r.write(r.in, requests)
	return r
}

func (r *rig) check(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) write(name, text string) { r.check(os.WriteFile(name, []byte(text), 0o600)) }

func (r *rig) read(name string) string {
	text, err := os.ReadFile(name)
	r.check(err)
	return string(text)
}

func (r *rig) run() (log string, err error) { return r.runUntil(r.Context(), r.provider) }

func (r *rig) runUntil(ctx context.Context, provider http.RoundTripper) (log string, err error) {
	t, err := llmthrottle.New(llmthrottle.Config{Quotas: []llmthrottle.Quota{
		{Provider: "openai", Model: "m", Limits: llmthrottle.Limits{TPM: 100_000}, Accounting: "default"},
	}})
	r.check(err)
	defer t.Close()
	api, err := newAPI(&http.Client{Transport: t.Transport(provider)}, "https://api.openai.com/v1/", "dummy")
	r.check(err)
	var b strings.Builder
	err = run(ctx, api, r.in, r.out, &b)
	return strings.ReplaceAll(b.String(), r.in, "in"), err
}

// results returns the status or error code of each id. It ignores a torn last line.
func (r *rig) results() map[string]string {
	r.Helper()
	all := map[string]string{}
	for line := range strings.Lines(r.read(r.out)) {
		if !strings.HasSuffix(line, "\n") {
			break
		}
		var res result
		r.check(json.Unmarshal([]byte(strings.TrimPrefix(line, "\uFEFF")), &res))
		if all[res.ID] != "" {
			r.Errorf("%s has two results", res.ID)
		}
		if res.Error != nil {
			all[res.ID] = res.Error.Code
		} else {
			all[res.ID] = fmt.Sprint(res.Response.Status)
		}
	}
	return all
}

func (r *rig) want(results map[string]string) {
	r.Helper()
	if diff := cmp.Diff(results, r.results()); diff != "" {
		r.Error(diff)
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	sample, err := os.ReadFile("requests.jsonl")
	if err != nil {
		t.Fatal(err)
	}
	clean := string(sample)
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	for name, text := range map[string]string{
		"clean":           clean,
		"Notepad":         "\uFEFF" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"PowerShell":      utf16,
		"no last newline": strings.TrimSpace(clean),
		"blank lines":     "\n" + strings.ReplaceAll(clean, "\n", " \n\t\n"),
		"a long line":     strings.Replace(clean, "Peru", strings.Repeat("Peru ", 30_000), 1),
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, text)
			_, err := r.run()
			r.check(err)
			r.want(map[string]string{"capital": "200", "café": "200", "vector": "200"})
		})
	}
}

func TestBadLinesAreReportedAndTheRunGoesOn(t *testing.T) {
	edit := func(old, with string) string { return strings.Replace(line("x"), old, with, 1) }
	r := newRig(t, line("a")+"\n"+line("a")+"[\n"+edit("}}", "}")+edit(`"x"`, "7")+edit(`"x"`, `""`)+edit("POST", "GET")+
		edit("/v1", "@elsewhere.test/v1")+edit("body", "bdy")+edit(`"user"`, `"stream":true,"user"`)+edit("Hi", "caf\xe9")+edit("\n", "\r{}\n")+line("b"))
	log, err := r.run()
	const want = `in:3: custom_id "a" is already on line 1
in:4: not a JSON object: write each request as one object on one line
in:5: not one whole JSON object: unexpected end of JSON input
in:6: custom_id must be a string, in quotes
in:7: custom_id is missing
in:8: method is "GET", and must be "POST"
in:9: url is "@elsewhere.test/v1/chat/completions", and must be a path such as "/v1/chat/completions"
in:10: body must be a JSON object
in:11: a batch cannot stream: take "stream" out of the body
in:12: not UTF-8: save the file as UTF-8
in:13: the lines end with CR alone: save the file with LF or CRLF
2 succeeded, 0 failed, 0 done earlier, 0 left, 11 bad lines
`
	if diff := cmp.Diff(want, log); diff != "" || err == nil {
		t.Errorf("run = %v\n%s", err, diff)
	}
	r.want(map[string]string{"a": "200", "b": "200"})
}

// A failure is a result only if another run could not cure it.
func TestFailures(t *testing.T) {
	down := providertest.Fault{Cause: providertest.ServerError}
	rejected := func(body string) []providertest.Fault { return []providertest.Fault{{Status: 400, Body: body}} }
	for _, c := range []struct {
		name, field string
		faults      []providertest.Fault
		result      string // if empty, the next run succeeds
		err         error
	}{
		{name: "bad request", faults: []providertest.Fault{{Cause: providertest.BadRequest}}, result: "400"},
		{name: "too large for the provider", faults: []providertest.Fault{{Cause: providertest.TooLarge}}, result: "429"},
		{name: "too large for the quota", field: `"max_tokens":200000,`, result: "too_large"},
		{name: "broken while it stores state", field: `"store":true,`, faults: []providertest.Fault{{Break: providertest.Reset}}, result: "outcome_unknown"},
		{name: "broken once", faults: []providertest.Fault{{Break: providertest.Reset}}, result: "200"},
		{name: "outage", faults: []providertest.Fault{down, down, down, down, down, down}},
		{name: "a proxy's page", faults: []providertest.Fault{{Status: 404, Body: "<html>"}}},
		{name: "no credit", faults: []providertest.Fault{{Cause: providertest.OutOfCredit}}, err: llmthrottle.ErrExhausted},
		{name: "wrong key", faults: []providertest.Fault{{Status: 401}}, err: errKey},
		{name: "wrong key on Gemini", faults: rejected(`[{"error":{"message":"API key not valid. Please pass a valid API key."}}]`), err: errKey},
		{name: "expired key", faults: rejected(`{"error":{"message":"API key expired. Please renew the API key."}}`), err: errKey},
		{name: "wrong key in a bare message", faults: rejected(`{"error":"Incorrect API key provided: du***my."}`), err: errKey},
		{name: "bad request that speaks of a key", faults: rejected(`{"error":{"message":"Invalid value: 'API key not valid'"}}`), result: "400"},
	} {
		t.Run(c.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newRig(t, strings.Replace(line("a"), `"user"`, c.field+`"user"`, 1))
				r.provider.Inject(c.faults...)
				log, err := r.run()
				if (err == nil) != (c.result != "") || c.err != nil && !errors.Is(err, c.err) || r.results()["a"] != c.result {
					t.Errorf("run = %v, with results %v\n%s", err, r.results(), log)
				}
				if _, err = r.run(); err != nil || c.result == "" && r.results()["a"] != "200" {
					t.Errorf("the next run = %v, with results %v", err, r.results())
				}
			})
		})
	}
}

// A slowProvider answers any request in a second, and counts them.
type slowProvider struct{ sent atomic.Int64 }

func (p *slowProvider) RoundTrip(req *http.Request) (*http.Response, error) {
	p.sent.Add(1)
	if err := clock.Sleep(req.Context(), clock.System{}, time.Second); err != nil {
		return nil, err
	}
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader("{}"))}, nil
}

func TestAnInterruptWaitsOnlyForTheCallsInFlight(t *testing.T) {
	const throttled, passedThrough = "/v1/chat/completions", "/v1/videos"
	all, _ := numbered(500)
	all = strings.ReplaceAll(all, `"user":`, `"max_tokens":5000,"user":`) // so that some have to wait
	for name, requests := range map[string]string{
		"throttled":      all,
		"passed through": strings.ReplaceAll(all, throttled, passedThrough),
		"both":           strings.Replace(all, throttled, passedThrough, 20),
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r, start := newRig(t, requests), time.Now()
				ctx, cancel := context.WithTimeout(t.Context(), 1500*time.Millisecond)
				defer cancel()
				var p slowProvider
				log, err := r.runUntil(ctx, &p)
				if sent := int(p.sent.Load()); err == nil || time.Since(start) > 2500*time.Millisecond || sent == 0 || sent != len(r.results()) {
					t.Errorf("run = %v after %v, having sent %d\n%s", err, time.Since(start), sent, log)
				}
			})
		})
	}
}

// Results that were written by any release must be read by every later one.
const stored = `{"custom_id":"a","response":{"status_code":200,"request_id":"req_1","body":{"id":"é"}},"error":null}
{"custom_id":"b","response":null,"error":{"code":"too_large","message":"No."}}
`

func TestResumesFromAnyCut(t *testing.T) {
	files := map[string]int{ // to the results that they hold
		stored + "\x00\x00": 2,
		"\uFEFF" + strings.ReplaceAll(stored, "\n", "\r\n"): 2,
	}
	for cut := range len(stored) + 1 {
		files[stored[:cut]] = strings.Count(stored[:min(cut+1, len(stored))], "\n")
	}
	r := newRig(t, line("a")+line("b")+line("c"))
	for text, kept := range files {
		r.provider = providertest.New(providertest.Config{})
		r.write(r.out, text)
		if _, err := r.run(); err != nil || len(r.results()) != 3 || r.provider.Stats().Requests != 3-kept {
			t.Fatalf("after %q: run = %v, with %d requests and results %v", text, err, r.provider.Stats().Requests, r.results())
		}
	}
}

func TestLeavesOtherFilesAlone(t *testing.T) {
	for _, text := range []string{line("a"), strings.TrimSpace(line("a")), "my notes", stored[:20] + "\n" + stored} {
		r := newRig(t, line("a"))
		r.write(r.out, text)
		if _, err := r.run(); err == nil || !strings.Contains(err.Error(), ":1: not a result") || r.read(r.out) != text {
			t.Errorf("with results %q, run = %v and left %q", text, err, r.read(r.out))
		}
	}
}

func TestOneRunAtATime(t *testing.T) {
	r := newRig(t, line("a"))
	first, err := openResults(r.out)
	r.check(err)
	defer first.Close()
	if _, err := r.run(); err == nil || r.provider.Stats().Requests > 0 {
		t.Errorf("the second run = %v", err)
	}
}

func BenchmarkRun(b *testing.B) {
	var text strings.Builder
	for i := range b.N {
		text.WriteString(line(fmt.Sprint(i)))
	}
	in := filepath.Join(b.TempDir(), "in")
	t, err := llmthrottle.New(llmthrottle.Config{})
	if err = errors.Join(err, os.WriteFile(in, []byte(text.String()), 0o600)); err != nil {
		b.Fatal(err)
	}
	defer t.Close()
	client := &http.Client{Transport: t.Transport(providertest.New(providertest.Config{}))}
	b.ResetTimer()
	if err := run(b.Context(), &api{client, "https://api.openai.com", "dummy"}, in, in+".out", io.Discard); err != nil {
		b.Fatal(err)
	}
}
