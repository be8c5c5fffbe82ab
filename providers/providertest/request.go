package providertest

import (
	"cmp"
	"context"
	"fmt"
	"hash"
	"hash/fnv"
	"io"
	"maps"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
)

// OutputHeader is the request header that chooses [Call.Output] over HTTP.
const OutputHeader = "X-Providertest-Output"

// NewRequest returns the HTTP request that c describes, addressed to the real
// provider's host and usual API, with no credentials. Send it through p.
func (p *Provider) NewRequest(ctx context.Context, c Call) *http.Request {
	c = p.newFlight(request{Call: c}).Call
	v := p.vendor
	variables := map[string]string{"model": url.PathEscape(c.Model), "verb": v.format.verbs[0]}
	if c.Stream {
		variables["verb"] = v.format.verbs[1]
	}
	prefix := (strconv.FormatUint(c.PrefixID, 10) + " " + fill(0, c.PrefixBytes))[:c.PrefixBytes]
	body := v.format.request(c, prefix, fill(c.PrefixBytes, c.PromptBytes))
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, os.Expand(v.url, func(name string) string { return variables[name] }), strings.NewReader(body))
	must(err) // only a nil context can fail
	maps.Copy(req.Header, c.Header)
	req.Header.Set("Content-Type", "application/json")
	if c.Output > 0 {
		req.Header.Set(OutputHeader, strconv.Itoa(c.Output))
	}
	return req
}

// routes gives the format of each model call by the end of its path.
var routes = []struct {
	suffix string
	format *format
	stream bool
}{
	{"/chat/completions", chat, false},
	{"/completions", completions, false},
	{"/responses", responses, false},
	{"/embeddings", embeddings, false},
	{"/v1/messages", messages, false},
	{":rawPredict", rawPredict, false},
	{":streamRawPredict", rawPredict, true},
	{"/converse", converse, false},
	{"/converse-stream", converse, true},
	{"/invoke", invoke, false},
	{"/invoke-with-response-stream", invoke, true},
	{":generateContent", generateContent, false},
	{":streamGenerateContent", generateContent, true},
	{":embedContent", embedContent, false},
	{":batchEmbedContents", batchEmbedContents, false},
	{"-generation/generation", dashScope, false},
}

// counters gives the field in which each token-counting path answers.
var counters = map[string]string{
	"/count_tokens":            "input_tokens",
	"/responses/input_tokens":  "input_tokens",
	"/count-tokens:rawPredict": "input_tokens",
	"/count-tokens":            "inputTokens",
	":countTokens":             "totalTokens",
}

// modelInPath finds a Bedrock model, an Azure deployment or a Google model.
var modelInPath = regexp.MustCompile(`/(?:model|deployments)/([^/]+)/|/models/([^/]+):`)

var capFields = []string{
	"max_completion_tokens", "max_output_tokens", "max_tokens", "inferenceConfig.maxTokens",
	"generationConfig.maxOutputTokens", "parameters.max_completion_tokens", "parameters.max_tokens",
}

// An aside is the answer to a request that runs no model.
type aside struct {
	status int
	body   string
}

// read returns the model call that req makes, or else the answer to req.
func (p *Provider) read(req *http.Request, body []byte) (request, *aside) {
	path, doc := req.URL.Path, gjson.ParseBytes(body)
	for suffix, field := range counters {
		if strings.HasSuffix(path, suffix) {
			return request{}, &aside{http.StatusOK, fmt.Sprintf(`{%q:%d}`, field, int(float64(readPrompt(doc, chat).PromptBytes)/p.cfg.BytesPerToken))}
		}
	}
	if req.Method == http.MethodGet && strings.HasSuffix(path, "/models") {
		return request{}, &aside{http.StatusOK, `{"object":"list","data":[{"id":` + quote(p.vendor.model) + `,"object":"model"}]}`}
	}
	for _, route := range routes {
		if req.Method != http.MethodPost || !strings.HasSuffix(path, route.suffix) {
			continue
		}
		if !gjson.ValidBytes(body) || !doc.IsObject() {
			return request{}, p.invalid(http.StatusBadRequest, "The body is not a JSON object.")
		}
		r := readPrompt(doc, route.format)
		r.Header, r.Model = req.Header.Clone(), doc.Get("model").Str
		if m := modelInPath.FindStringSubmatch(req.URL.EscapedPath()); m != nil {
			r.Model, _ = url.PathUnescape(m[1] + m[2]) // EscapedPath is always valid
		}
		for _, field := range capFields {
			r.MaxOutput = cmp.Or(r.MaxOutput, int(doc.Get(field).Int()))
		}
		r.Stream = !route.format.embeds && (route.stream || doc.Get("stream").Bool() || req.Header.Get("X-Dashscope-Sse") == "enable")
		r.bestOf = int(doc.Get("best_of").Int())
		r.IncludeUsage = doc.Get("stream_options.include_usage").Bool()
		var err error
		if r.Output, err = strconv.Atoi(cmp.Or(req.Header.Get(OutputHeader), "0")); err != nil || r.Output < 0 {
			return request{}, p.invalid(http.StatusBadRequest, OutputHeader+" is not a number of tokens.")
		}
		return r, nil
	}
	return request{}, p.invalid(http.StatusNotFound, "No such endpoint.")
}

func (p *Provider) invalid(status int, text string) *aside {
	w := p.vendor.errors.wordings[BadRequest]
	w.status, w.text = status, text
	return &aside{status, p.vendor.errors.envelope(&flight{p: p}, w)}
}

// A promptReader measures a prompt in the order that the model reads it.
type promptReader struct {
	request
	sum hash.Hash64
}

// readPrompt measures the prompt of a request in any format. Its cacheable
// prefix ends at the last cache marker or, in formats with none, before the last turn.
func readPrompt(doc gjson.Result, f *format) request {
	r := promptReader{request{format: f}, fnv.New64a()}
	for _, field := range []string{"tools", "toolConfig"} {
		r.text(doc.Get(field).Raw)
	}
	r.toolBytes = r.PromptBytes
	for _, field := range []string{"system", "instructions", "systemInstruction"} {
		r.walk(doc.Get(field))
	}
	for _, field := range []string{"messages", "contents", "input", "prompt", "content", "requests"} {
		turns := doc.Get(field)
		if nested := turns.Get("messages"); turns.IsObject() && nested.Exists() {
			turns = nested
		}
		for _, turn := range turns.Array() {
			if !f.marksCache && !f.embeds {
				r.endPrefix()
			}
			r.walk(turn)
			r.messages++
		}
	}
	if doc.Get("cache_control").Exists() {
		r.endPrefix()
	}
	r.items = max(1, r.messages)
	return r.request
}

func (r *promptReader) text(s string) {
	r.PromptBytes += len(s)
	_, _ = io.WriteString(r.sum, s) // a hash never fails
}

func (r *promptReader) endPrefix() { r.PrefixBytes, r.PrefixID = r.PromptBytes, r.sum.Sum64() }

func (r *promptReader) walk(v gjson.Result) {
	if v.Type != gjson.JSON {
		r.text(v.Str)
		return
	}
	marked := false
	v.ForEach(func(key, value gjson.Result) bool {
		switch key.Str {
		case "role", "type", "model":
		case "cache_control", "cachePoint":
			marked = true
		case "image_url", "image", "source", "document", "file", "file_data", "input_audio", "inlineData", "inline_data", "fileData":
			r.media++
		default:
			r.walk(value)
		}
		return true
	})
	if marked {
		r.endPrefix()
	}
}
