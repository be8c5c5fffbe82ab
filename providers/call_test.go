package providers_test

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"mime/multipart"
	"strings"
	"testing"
	"unicode/utf16"

	"pgregory.net/rapid"

	"github.com/llmthrottle/llmthrottle/providers"
	"github.com/llmthrottle/llmthrottle/reserve"
)

func TestTextIsAQuarterOfItsBytes(t *testing.T) {
	c := newCatalog(t)
	for _, w := range wires {
		m := match(t, c, w.url, fmt.Sprintf(w.request, "", fmt.Sprintf(w.turn, strings.Repeat("word", 1000))))
		if e := m.Estimate; e.Text < 1000 || e.Text > 1015 || e.Media != 0 || e.MaxOutput != 512 || e.Hidden || !m.Repeatable {
			t.Errorf("%s: %+v", w.name, m.Call)
		}
	}
}

func TestEscapesCostWhatTheyMean(t *testing.T) {
	c := newCatalog(t)
	piece := rapid.OneOf(rapid.String(), rapid.SampledFrom([]string{`"`, `\`, `\\"`, "\n", `\u`, "<", "é", "語", "🙂", "}", strings.Repeat("plain ", 9)}))
	rapid.Check(t, func(rt *rapid.T) {
		text := strings.Join(rapid.SliceOf(piece).Draw(rt, "text"), "")
		minimal, _ := json.Marshal(text)
		ascii := `"`
		for _, unit := range utf16.Encode([]rune(text)) {
			ascii += fmt.Sprintf(`\u%04X`, unit)
		}
		for _, s := range []string{string(minimal), ascii + `"`} {
			got := match(t, c, chatURL, `{"messages":[{"content":`+s+`}],"max_tokens":7}`).Estimate
			if want := (reserve.Estimate{Text: int64(len(text)+3) / 4, MaxOutput: 7}); got != want {
				rt.Fatalf("%s is %+v, want %+v", s, got, want)
			}
		}
	})
}

func TestEncodingsOfOneRequest(t *testing.T) {
	c := newCatalog(t)
	for _, w := range wires {
		for _, shape := range shapes {
			body := string(w.body(shape, 2000))
			var v any
			if err := json.Unmarshal([]byte(body), &v); err != nil {
				t.Fatal(err)
			}
			sorted, _ := json.MarshalIndent(v, "", "  ")
			want := match(t, c, w.url, body)
			for name, got := range map[string]*matched{
				"sorted and indented": match(t, c, w.url, string(sorted)),
				"byte order mark":     match(t, c, w.url, "\uFEFF\r\n"+body),
				"gzip":                match(t, c, w.url, gzipped(body), "Content-Encoding: gzip"),
			} {
				check(t, w.name+" "+shape+" "+name, got.Estimate, want.Estimate)
				check(t, "key", got.key, want.key)
			}
		}
	}
}

func waveOf(seconds, rate int) string {
	head := binary.LittleEndian.AppendUint32([]byte("RIFF\x00\x00\x00\x00WAVEfmt \x10\x00\x00\x00\x01\x00\x01\x00\x00\x00\x00\x00"), uint32(rate))
	return string(head) + strings.Repeat("\x01", seconds*rate-len(head)-8)
}

func TestMedia(t *testing.T) {
	png, blob := b64(pngOf(560, 280, 3<<20)), b64(strings.Repeat("\x83\xff\x07", 330_000))
	jpeg := b64("\xff\xd8\xff\xe0\x00\x10" + strings.Repeat("\x00", 14) + "\xff\xc0\x00\x11\x08\x01\x18\x02\x30" + strings.Repeat("\x00", 5000))
	gif := b64("GIF89a\x30\x02\x18\x01" + strings.Repeat("\x00", 5000))
	pdf, wave := b64("%PDF-1.7"+strings.Repeat("\xfe", 140_000)), b64(waveOf(10, 48_000))
	source := func(kind, mediaType, data string) string {
		return `{"type":"` + kind + `","source":{"type":"base64","media_type":"` + mediaType + `","data":"` + data + `"}}`
	}
	inline := func(mediaType, data string) string {
		return `{"inlineData":{"data":"` + data + `","mimeType":"` + mediaType + `"}}`
	}
	c := newCatalog(t)
	for _, tt := range []struct {
		name, url, part string
		media, audio    int64
	}{
		{"OpenAI's flat image", chatURL, `{"type":"image_url","image_url":{"url":"data:image/png;base64,` + png + `"}}`, 765, 0},
		{"image by URL", chatURL, `{"type":"image_url","image_url":{"url":"https://example.com/a"}}`, 765, 0},
		{"input_image", responsesURL, `{"type":"input_image","image_url":"data:image/heic;base64,` + blob + `"}`, 765, 0},
		{"escaped slashes", responsesURL, `{"image_url":"data:image\/png;base64,` + strings.ReplaceAll(png, "/", `\/`) + `"}`, 765, 0},
		{"stored file", responsesURL, `{"type":"input_file","file_id":"file-1"}`, 5 * 2000, 0},
		{"PDF to OpenAI", chatURL, `{"type":"file","file":{"file_data":"data:application/pdf;base64,` + pdf + `"}}`, 3 * 2000, 0},
		{"audio to OpenAI", chatURL, `{"type":"input_audio","input_audio":{"data":"` + wave + `","format":"wav"}}`, 100, 100},
		{"Claude's patches", messagesURL, source("image", "image/png", png), 20 * 10, 0},
		{"JPEG", messagesURL, source("image", "image/jpeg", jpeg), 20 * 10, 0},
		{"GIF", messagesURL, source("image", "image/gif", gif), 20 * 10, 0},
		{"unknown size", messagesURL, source("image", "image/webp", blob), 1568, 0},
		{"vast image", messagesURL, source("image", "image/png", b64(pngOf(9000, 9000, 99))), 4784, 0},
		{"in a tool's result", messagesURL, `{"type":"tool_result","content":[` + source("image", "image/png", png) + `]}`, 200, 0},
		{"PDF to Claude", messagesURL, source("document", "application/pdf", pdf), 3 * 2300, 0},
		{"PDF by URL", messagesURL, `{"source":{"url":"https://example.com/a","type":"url"},"type":"document"}`, 5 * 2300, 0},
		{"Claude on Vertex", vertexURL + "anthropic/models/claude-sonnet-5:rawPredict", source("image", "image/png", png), 200, 0},
		{"Converse image", converseURL, `{"image":{"format":"png","source":{"bytes":"` + png + `"}}}`, 200, 0},
		{"Converse text file", converseURL, `{"document":{"format":"txt","name":"a","source":{"bytes":"` + b64(strings.Repeat("abc", 4000)) + `"}}}`, 3000, 0},
		{"Gemini image", geminiURL, inline("image/png", png), 1120, 0},
		{"Gemini PDF", geminiURL, inline("application/pdf", pdf), 3 * 560, 0},
		{"Gemini audio", geminiURL, inline("audio/wav", wave), 320, 320},
		{"Gemini video", geminiURL, inline("video/mp4", blob), 4 * 263, 0},
		{"Gemini file", geminiURL, `{"fileData":{"fileUri":"gs://b/a","mimeType":"video/mp4"}}`, 30 * 263, 0},
		{"in a function's response", geminiURL, `{"functionResponse":{"parts":[` + inline("image/heic", blob) + `]}}`, 1120, 0},
		{"Qwen's patches", dashScopeURL, `{"image":"data:image/png;base64,` + png + `"}`, 18 * 9, 0},
		{"a tool's arguments", messagesURL, `{"type":"tool_use","input":{"file_id":"7","url":"https://example.com","data":"` + blob[:64] + `"}}`, 0, 0},
	} {
		m := match(t, c, tt.url, `{"messages":[{"role":"user","content":[`+tt.part+`]}]}`)
		if e := m.Estimate; e.Media != tt.media || e.Audio != tt.audio || e.Text > 30 || m.Needs.Images != (tt.media > 0) {
			t.Errorf("%s: %+v, want media %d and audio %d", tt.name, e, tt.media, tt.audio)
		}
	}

	pasted := match(t, c, chatURL, `{"messages":[{"content":"`+png+`"}]}`).Estimate
	check(t, "base64 that is sent as text", pasted, reserve.Estimate{Text: int64(len(png) / 4), Uncapped: true})
}

func TestSettings(t *testing.T) {
	c := newCatalog(t)
	for _, tt := range []struct{ url, body, want string }{
		{chatURL, `{"stream":true}`, "uncapped stream"},
		{chatURL, `{"max_tokens":null,"stream":false,"tools":[ ],"store":false}`, "uncapped"},
		{chatURL, `{"max_tokens":10,"max_completion_tokens":3e1}`, "cap=30"},
		{chatURL, `{"max_tokens":-1}`, "uncapped"},
		{chatURL, `{"max_tokens":1e300,"n":1e300}`, "cap=1125899906842624"},
		{chatURL, `{"n":3,"max_tokens":10}`, "cap=30"},
		{chatURL, `{"messages":[{"content":"\"max_tokens\":9","max_tokens":9}],"metadata":{"n":4,"stream":true}}`, "uncapped"},
		{chatURL, `{"tools":[{"type":"function","function":{"parameters":{"type":"object","n":5}}}],"max_tokens":5}`, "cap=5 tools"},
		{chatURL, `{"response_format":{"json_schema":{"schema":{"type":"text"}},"type":"json_schema"}}`, "uncapped structured"},
		{chatURL, `{"response_format":{"type":"text"}}`, "uncapped"},
		{chatURL, `{"store":true}`, "uncapped stateful"},
		{"https://api.openai.com/v1/completions", `{"prompt":["a","b"],"max_tokens":10,"n":2,"best_of":3}`, "cap=60"},
		{"https://api.openai.com/v1/completions", `{"prompt":[[1,2],[3]],"max_tokens":10}`, "counted=3 cap=20"},
		{embedURL, `{"model":"m","input":[5, 6, 7, 8]}`, "counted=4"},
		{embedURL, `{"input":["[1]","b"]}`, ""},
		{responsesURL, `{"previous_response_id":"r1"}`, "uncapped hidden stateful top-up"},
		{responsesURL, `{"previous_response_id":null,"text":{"format":{"type":"json_schema"}}}`, "uncapped structured top-up"},
		{responsesURL, `{"prompt":{"id":"p1"}}`, "uncapped hidden stateful top-up"},
		{responsesURL, `{"input":[{"type":"item_reference","id":"m1"}]}`, "uncapped hidden stateful top-up"},
		{responsesURL, `{"tools":[{"type":"function"},{"type":"web_search"}]}`, "uncapped hidden stateful tools top-up"},
		{messagesURL, `{"max_tokens":5,"system":[{"text":"a","cache_control":{"type":"ephemeral"}}]}`, "cap=5 cacheable"},
		{messagesURL, `{"tools":[{"name":"a","input_schema":{"type":"object"}},{"type":"bash_20250124"}],"max_tokens":5}`, "cap=5 tools"},
		{messagesURL, `{"tools":[{"name":"web_search","type":"web_search_20250305"}],"max_tokens":5}`, "cap=5 hidden stateful tools"},
		{messagesURL, `{"thread":{"type":"continue","previous_message_id":"m1"},"max_tokens":5}`, "cap=5 hidden stateful"},
		{messagesURL, `{"resumption":{"type":"enabled"},"max_tokens":5}`, "cap=5"},
		{converseURL, `{"toolConfig":{"tools":[{"toolSpec":{}},{"cachePoint":{}}],"toolChoice":{"auto":{}}}}`, "uncapped cacheable tools"},
		{converseURL, `{"toolConfig":{"tools":[{"systemTool":{"name":"grounding"}}]}}`, "uncapped hidden stateful tools"},
		{bedrockURL + "meta.llama3/invoke", `{"prompt":"a","max_gen_len":9}`, "cap=9"},
		{bedrockURL + "cohere.embed-v4/invoke", `{"texts":["a"]}`, ""},
		{geminiURL, `{"generationConfig":{"candidateCount":2,"maxOutputTokens":8,"responseMimeType":"application/json"}}`, "cap=16 structured"},
		{geminiURL, `{"tools":[{"googleSearch":{}}],"cachedContent":"c1"}`, "uncapped hidden cacheable stateful tools"},
		{geminiURL, `{"tools":[{"functionDeclarations":[{"name":"a"}],"googleSearch":null}]}`, "uncapped tools"},
	} {
		m := match(t, c, tt.url, tt.body)
		e := m.Estimate
		var got []string
		for _, fact := range []struct {
			name string
			is   bool
		}{
			{fmt.Sprint("counted=", e.Input), e.Input > 0}, {fmt.Sprint("cap=", e.MaxOutput), e.MaxOutput != 0}, {"uncapped", e.Uncapped},
			{"hidden", e.Hidden}, {"cacheable", e.Cacheable}, {"stateful", !m.Repeatable}, {"stream", m.Stream},
			{"tools", m.Needs.Tools}, {"structured", m.Needs.StructuredOutput}, {"top-up", e.TopUp},
		} {
			if fact.is {
				got = append(got, fact.name)
			}
		}
		check(t, tt.body, strings.Join(got, " "), tt.want)
	}
}

func TestATokenThatResumesATurnKeepsItsModel(t *testing.T) {
	for _, member := range []string{`"continuation_token":"abc"`, `"resumption":{"type":"enabled","token":"` + strings.Repeat("QUJD", 10_000) + `"}`} {
		if m := match(t, newCatalog(t), messagesURL, "{"+member+"}"); !m.Continuation || !m.Estimate.Hidden || m.Estimate.Prompt() > 20 {
			t.Errorf("%.40s: got %+v", member, m)
		}
	}
}

func TestNumbersInToolResultsAreText(t *testing.T) {
	body := `{"contents":[{"parts":[{"functionResponse":{"response":{"rows":[` + strings.Repeat("1234,", 1000) + `0]}}}]}]}`
	if got := match(t, newCatalog(t), geminiURL, body).Estimate.Text; got < 1000 || got > 1020 {
		t.Errorf("1,000 numbers are %d tokens", got)
	}
}

func TestForm(t *testing.T) {
	var body strings.Builder
	form := multipart.NewWriter(&body)
	file, _ := form.CreateFormFile("file", "talk.mp3")
	_, _ = file.Write(make([]byte, 16_000*30))
	_ = form.WriteField("model", "whisper-1")
	form.Close()
	m := match(t, newCatalog(t), "https://api.openai.com/v1/audio/transcriptions", body.String(), "Content-Type: "+form.FormDataContentType())
	check(t, "model", m.Model, "whisper-1")
	check(t, "estimate", m.Estimate, reserve.Estimate{Media: 300, Audio: 300})
}

// A reader that recursed, or read any of these twice over, would not finish.
func TestHostileBodies(t *testing.T) {
	c := newCatalog(t)
	for _, piece := range []string{
		"a", "[", `{"a":`, `\`, `\"`, `\u`, `"`, `"",`, `"input":[1,`, `"format":{`, `"data":"`, `"usage":{`, `{"error":{`, `"tools":[`, "\r", "\n",
	} {
		for _, lead := range []string{"{", `{"content":"`, "data: {"} {
			body := lead + strings.Repeat(piece, 1<<20/len(piece))
			m := match(t, c, embedURL, body)
			checkEstimate(t, &m.Call)
			checkUsage(t, m.watch(nil, []byte(body), func() int { return len(body) }).Usage)
		}
	}
}

func checkEstimate(t *testing.T, c *providers.Call) {
	t.Helper()
	if e := c.Estimate; min(e.Input, e.Text, e.Media, e.Audio, e.MaxOutput) < 0 || e.Audio > e.Media || len(c.Model) > 2048 {
		t.Errorf("impossible call %+v", c)
	}
}

func checkUsage(t *testing.T, u reserve.Usage) {
	t.Helper()
	if min(u.Input, u.CacheRead, u.CacheWrite, u.Output, u.Audio, u.CacheWriteLong) < 0 || u.Audio > u.Input || u.CacheWriteLong > u.CacheWrite {
		t.Errorf("impossible usage %+v", u)
	}
}
