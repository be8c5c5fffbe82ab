package simulate_test

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/llmthrottle/llmthrottle/planner"
	"github.com/llmthrottle/llmthrottle/planner/simulate"
)

var sameTraces = map[string]string{
	"plain":            "time,input,output\n0,1200,30\n1.5,800,0\n",
	"out of order":     "time,input,output\n11.5,800,0\n10,1200,30",
	"windows":          "\ufeffTime , Input Tokens,Output Tokens,Note\r\n0, 1200 ,30,\"a,\r\nb\"\r\n,,,\r\n1.5,800,0,caf\xe9\r\n",
	"old mac":          "time,input,output\r0,1200,30\r1.5,800,0\r",
	"title":            "Calls, November\n\nsep=;\ntime;input;output\n0;1.200;30\n1,5;800;0\n",
	"tabs":             "ts\tprompt_tokens\tcompletion_tokens\n0\t1,200\t30\n1.5\t800\t0\n",
	"thousands":        "time,input,output\n0.000,\"1,200\",30.0\n1.500,800,0\n",
	"three decimals":   "time;input;output\n0;1200,000;30,00\n1,500e0;800,000;0,00\n",
	"nothing cached":   "time,input,cached_tokens,output\n0,1200,NULL,30\n1.5,800,n/a,0\n",
	"joined files":     "time,input,output\n0,1200,30\n# part 2\ntime,input,output\n1.5,800,0\n",
	"unit in name":     "Time (ms),input,output\n0,1200,30\n1500,800,0\n",
	"time is latency":  "time_ms,timestamp,input,output\n900,0,1200,30\n40,1.5,800,0\n",
	"unix seconds":     "time,input,output\n1796000000,1200,30\n1796000001.5,800,0\n",
	"unix millis":      "time,input,output\n1796000000000,1200,30\n1796000001500,800,0\n",
	"azure":            "TIMESTAMP,ContextTokens,GeneratedTokens\n2023-11-16 18:17:03.9799600,1200,30\n2023-11-16 18:17:05.4799600,800,0\n",
	"zones":            "time,input,output\n2026-11-30T09:00:00Z,1200,30\n2026-11-30 10:00:01.5+01,800,0\n",
	"month first":      "time,input,output\n11/30/2026 11:59:59 PM,1200,30\n12/1/2026 12:00:00.5 AM,800,0\n",
	"day first":        "time;input;output\n30.11.2026 23:59:59;1200;30\n01.12.2026 00:00:00,5;800;0\n",
	"either first":     "time,input,output\n01/02/2026 09:00:00,1200,30\n01/02/2026 09:00:01.5,800,0\n",
	"date apart":       "date,time,input,output\n2026-11-30,23:59:59,1200,30\n2026-12-01,00:00:00.5,800,0\n",
	"past midnight":    "time,input,output\n23:59:59,1200,30\n00:00:00.5,800,0\n",
	"lower case":       "time,input,output\n11/30/2026 11:59:59 pm,1200,30\n12/1/2026 12:00:00.5a.m.,800,0\n",
	"date and latency": "date,time,input,output\n2026-11-30 09:00:00,1.64,1200,30\n2026-11-30 09:00:01.5,7.7,800,0\n",
	"elapsed":          "request_time,elapsed_ms,input,output\n2026-11-30 09:00:00,6778,1200,30\n2026-11-30 09:00:01.5,3362,800,0\n",
	"offset and date":  "time,exported,input,output\n0,2026-11-30 09:00:00,1200,30\n1.5,2026-11-30 09:00:00,800,0\n",
	"offset and Unix":  `{"timestamp":0,"model":{"created":1700000000},"input":1200,"output":30}{"timestamp":1.5,"model":{"created":1700000000},"input":800,"output":0}`,
	"grouped Unix":     "timestamp;time;input;output\n1 796 000 000;0:00:02;1200;30\n1 796 000 001,5;0:00:09;800;0\n",
	"nested latency":   `{"offset":0,"reply":{"time_ms":900},"input":1200,"output":30}{"offset":1.5,"reply":{"time_ms":40},"input":800,"output":0}`,
	"time in usage":    `{"time":0,"usage":{"time":9,"input":1200,"output":30}}{"time":1.5,"usage":{"time":2,"input":800,"output":0}}`,
	"usage metadata":   `{"t":0,"cost":{"input":1},"usage_metadata":{"input":1200,"output":30}}{"t":1.5,"input":800,"output":0}`,
	"created":          `{"created":1796029200,"time":6.5,"input":1200,"output":30}{"created":1796029201.5,"time":0.7,"input":800,"output":0}`,
	"nested millis":    `{"meta":{"ts":1796029200000},"input":1200,"output":30}{"meta":{"ts":1796029201500},"input":800,"output":0}`,
	"nested unit":      `{"meta":{"time_ms":0},"input":1200,"output":30}{"meta":{"time_ms":1500},"input":800,"output":0}`,
	"usage first":      `{"t":0,"cost":{"input":1},"usage":{"input":1200,"output":30}}{"t":1.5,"cost":{"input":1},"input":800,"output":0}`,
	"nested timing":    `{"created":1796029200,"timing":{"start_ms":1},"input":1200,"output":30}{"created":1796029201.5,"timing":{"start_ms":2},"input":800,"output":0}`,
	"model with a tag": "time,model,input,output\n1.5,qwen2.5:14b,800,0\n0,qwen2.5:14b,1200,30\n",
	"ten-digit ID":     "time,user_id,input,output\n1.5,1234567890,800,0\n0,77,1200,30\n",
	"json lines":       `{"time":0,"input":1200,"output":30}` + "\n\n" + `{"output":"0","input":8e2,"time":1.5}`,
	"json array":       `[{"time":0,"input":1200,"output":30},` + "\n" + `{"time":1.5,"input":800,"output":0}]` + "\n",
	"nested usage": `{"ts":0,"input":"hi","usage":{"prompt_tokens":1200,"completion_tokens":30}}
		{"ts":1.5,"usage":{"input_tokens":800,"output_tokens":0}}`,
	"mooncake": `{"timestamp":0,"input_length":1200,"output_length":30,"hash_ids":[0]}
		{"timestamp":1500,"input_length":800,"output_length":0,"hash_ids":[1]}`,
}

func TestReadTrace(t *testing.T) {
	want := []simulate.Call{{Input: 1200, Output: 30}, {At: 1500 * time.Millisecond, Input: 800}}
	for name, text := range sameTraces {
		got, err := simulate.ReadTrace(strings.NewReader(text), 0)
		if diff := cmp.Diff(want, got, cmpopts.IgnoreFields(simulate.Call{}, "Line")); err != nil || diff != "" {
			t.Errorf("%s: %v\n%s", name, err, diff)
		}
	}
}

func TestReadTraceUnitClassAndLine(t *testing.T) {
	got, err := simulate.ReadTrace(strings.NewReader("Calls\ntime,input,output,class\n46000.5,1,2,batch\n\n46000.75,3,4\n"), 24*time.Hour)
	want := []simulate.Call{{Input: 1, Output: 2, Class: "batch", Line: 3}, {At: 6 * time.Hour, Input: 3, Output: 4, Line: 5}}
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Errorf("%v\n%s", err, diff)
	}
}

func TestReadTraceCountsTokensAsEachProviderDoes(t *testing.T) {
	for name, usage := range map[string]string{
		"anthropic": `"input_tokens":4,"cache_creation_input_tokens":996,"cache_read_input_tokens":2000,"output_tokens":100`,
		"bedrock":   `"inputTokens":4,"cacheWriteInputTokens":996,"cacheReadInputTokens":2000,"cacheReadInputTokenCount":2000,"outputTokens":100`,
		"openai":    `"prompt_tokens":3000,"prompt_tokens_details":{"cached_tokens":2000},"completion_tokens":100,"completion_tokens_details":{"reasoning_tokens":60}`,
		"responses": `"input_tokens":3000,"input_tokens_details":{"cached_tokens":2000},"output_tokens":100`,
		"gateway":   `"prompt_tokens":3000,"cache_creation_input_tokens":996,"cache_read_input_tokens":2000,"completion_tokens":100`,
		"gemini":    `"promptTokenCount":2900,"toolUsePromptTokenCount":100,"cachedContentTokenCount":2000,"candidatesTokenCount":40,"thoughtsTokenCount":60`,
		"thoughts":  `"promptTokenCount":3000,"cachedContentTokenCount":2000,"thoughtsTokenCount":100`,
	} {
		text := `{"time":0,"usage":{` + usage + "}}\n" + `{"time":0,"input":1,"output":1,"cached_tokens":null}`
		got, err := simulate.ReadTrace(strings.NewReader(text), 0)
		want := []simulate.Call{{Input: 3000, Cached: 2000, Output: 100, Line: 1}, {Input: 1, Output: 1, Line: 2}}
		if diff := cmp.Diff(want, got); err != nil || diff != "" {
			t.Errorf("%s: %v\n%s", name, err, diff)
		}
	}
}

func TestReadTraceColumns(t *testing.T) {
	_, got, err := simulate.ReadTraceColumns(strings.NewReader("Date,Time,input,cache_read_input_tokens,output\n2026-11-30,09:00:00,1,2,3"), 0)
	want := map[string]string{"time": "Date + Time", "input": "input + cache_read_input_tokens", "cached": "cache_read_input_tokens", "output": "output"}
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Errorf("%v\n%s", err, diff)
	}
}

func TestTimesOfDay(t *testing.T) {
	for hours, want := range map[string]time.Duration{
		"21 00 14 07 18 03 11": 21, // shuffled
		"01 22 03 23":          5,  // and around midnight
		"09 17 01 09 17":       32, // in order
		"17 09 01 17 09":       32, // newest first
	} {
		text := "time,input,output\n" + strings.ReplaceAll(hours+" ", " ", ":00:00,1,1\n")
		if calls, err := simulate.ReadTrace(strings.NewReader(text), 0); err != nil || calls[len(calls)-1].At != want*time.Hour {
			t.Errorf("%s: got %v, %v; want them to span %d hours", hours, calls, err, int(want))
		}
	}
}

func TestReadTraceNamesLineAndCause(t *testing.T) {
	const head, object = "time,input,output\n", `{"time":0,"input":1,"output":1}` + "\n"
	for text, want := range map[string]string{
		"":                                 "no calls",
		head:                               "no calls",
		"[]":                               "no calls",
		"t\x00i\x00":                       "UTF-16",
		"0,1,2\n":                          "line 1: in the header, time is missing",
		"Calls\ntime,input\n":              "line 2: in the header, output is missing",
		"time,input,output,Input\n0,1,1,1": `line 1: in the header, "Input" appears twice`,
		head + "0,1,1\n1,NaN,1":            `line 3: input "NaN" is not a number`,
		head + "0,1,-1":                    `line 2: output "-1" must be a whole number`,
		head + "0,1.5,1":                   `line 2: input "1.5" must be a whole number`,
		head + "0,1e12,1":                  `line 2: input "1e12" must be a whole number`,
		head + "0,1":                       "line 2: output is empty",
		head + "0,1,200,30":                "line 2: there are 4 fields",
		head + "0,1,1\n1,\"1,1\n2,1,1":     "line 3: extraneous or missing \"",
		head + "0,1,1\nTotal,1,1":          `line 3: time "Total"`,
		head + "0,1,1\n3537000,1,1":        `line 3: time "3537000" is over a day from the start`,
		head + "46000.5,1,1":               "spreadsheet's count of days",
		head + "1.796E+12,1,1":             "lost its last digits",
		head + "11/30/2026 9:15,1,1":       "lost its seconds",
		head + "0,1,1\n1796000000,1,1":     "line 3: time is over a year after that of line 2",
		"time;input;output\n1.250;1;1\n":   `line 2: time "1.250" could be 1.25 or 1250`,
		"time;input;output\n0;3.000;1\n":   `line 2: input "3.000" could be 3 or 3000`,
		head + "1/2/2026 23:59:00,1,1\n2/2/2026 00:01:00,1,1":                    "line 3: time \"2/2/2026 00:01:00\" could have the day or the month first",
		object + `{"time":1,"input":1}`:                                          "line 2: output is missing or null",
		`{"t":0,"usage":null}` + "\n" + `{"t":1,"usage":{"input":1,"output":1}}`: "line 1: usage.input is missing or null",
		`{"t":0,"input":1}`: "line 1: output is missing; a trace needs",
		`{"t":0,"a":{"input":1},"b":{"input":2},"output":1}`:        `line 1: "a.input" and "b.input" could be the same thing`,
		"when,elapsed,input,output\n09:00:00,7,1,1\n09:00:06,2,1,1": `line 3: elapsed "2" is out of order, and so may be how long`,
		"time,input,cached_tokens,output\n0,4,900,1":                `line 2: cached_tokens "900" is more than input`,
		object + `{"time":1,"inp`:                                   "line 2: the JSON is cut short",
		"t,input,output,thoughtsTokenCount\n0,4,NULL,NULL":          `line 2: output "NULL" is not a number`,
		object + "\noops":    "line 3: not JSON",
		"# calls\n" + object: "line 1: not JSON",
	} {
		if _, err := simulate.ReadTrace(strings.NewReader(text), 0); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", text, err, want)
		}
	}
}

func FuzzReadTrace(f *testing.F) {
	for _, text := range sameTraces {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		calls, _ := simulate.ReadTrace(strings.NewReader(text), 0)
		for i, c := range calls {
			if calls[0].At != 0 || c.At < calls[max(0, i-1)].At || min(c.Input, c.Output) < 0 || c.Line < 1 {
				t.Fatalf("call %d of %+v", i, calls)
			}
		}
	})
}

func TestSummaryFillsAWorkload(t *testing.T) {
	var calls []simulate.Call
	for i := range 100 { // 79 in the first minute, and then 21 up to the tenth
		at := time.Duration(i) * time.Second / 2
		if i >= 79 {
			at = 10*time.Minute - time.Duration(99-i)*20*time.Second
		}
		calls = append(calls, simulate.Call{At: at, Input: 10 * (i + 1), Output: 7})
	}
	s := simulate.Summarize(calls)
	if want := (simulate.Spread{Mean: 505, P50: 500, P95: 950, P99: 990, Max: 1000}); s.Input != want {
		t.Errorf("got %+v, want %+v", s.Input, want)
	}
	var got planner.Workload
	s.Fill(&got)
	want := planner.Workload{RequestsPerMinute: 10, PeakFactor: 7.9, Call: planner.Call{InputTokens: 505, P95InputTokens: 950, OutputTokens: 7, P95OutputTokens: 7}}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}
