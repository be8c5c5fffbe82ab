package providers

import (
	"bytes"
	"cmp"
	"io"
	"mime"
	"mime/multipart"
	"net/http"
	"strings"

	"github.com/llmthrottle/llmthrottle/reserve"
)

// A Call is what a whole request says about a model call.
type Call struct {
	Route
	Estimate reserve.Estimate
	// Repeatable means that the call uses no stored state and no tools of the
	// provider's, so that sending it twice does nothing twice.
	Repeatable bool
	// Continuation means that the call resumes a generation, or reads a cache, that
	// only the same model has.
	Continuation bool
	// Needs is what another model must be able to do to serve the call.
	Needs Abilities

	opaque bool // the body is not plain JSON
}

// An Estimator replaces the estimate of a call, which it finds in call.Estimate.
// Tokens that it really counted belong in Input, not Text. It must not keep or
// change body.
type Estimator func(call Call, body []byte) reserve.Estimate

// Read completes the route from the request's body, and keeps no part of it. It
// takes time in proportion to the body's length, and never fails: a body that it
// cannot read is priced by its size, and the provider is left to judge it.
func (r *Route) Read(body []byte) Call {
	c := Call{Route: *r}
	if c.Provider == nil {
		c.Provider = new(Provider)
	}
	var h http.Header
	if r.request != nil {
		h, _ = r.request()
	}
	body, c.opaque = inflated(h, body, maxInflated)
	text := strings.TrimPrefix(view(body), byteOrderMark)
	switch contentType := first(h, "Content-Type"); {
	case strings.HasPrefix(strings.TrimLeft(text, " \t\r\n"), "{"):
		c.opaque = c.opaque || len(text) < len(body)
		c.readJSON(text)
	case strings.HasPrefix(contentType, "multipart/"):
		c.opaque = true
		c.readForm(contentType, body)
	default:
		c.opaque = true
		c.Estimate = reserve.Estimate{Text: int64(len(body)) / 4, Uncapped: c.generates()}
	}
	c.Needs.ContextLength = float64(c.Estimate.Prompt() + c.Estimate.MaxOutput)
	return c
}

// generates reports whether the call writes output tokens.
func (r *Route) generates() bool {
	switch r.Format {
	case OpenAIEmbeddings, OpenAIMedia, GeminiEmbed, DashScopeEmbed:
		return false
	case BedrockInvoke:
		return !strings.Contains(r.Model, "embed") && !strings.Contains(r.Model, "rerank")
	}
	return true
}

func (c *Call) readJSON(body string) {
	p, set := prompt{prices: c.prices()}, settings{call: c}
	s := scanner{json: body}
	for s.next() {
		p.read(&s)
		if s.depth <= max(2, set.tools+1) {
			set.read(&s)
		}
	}
	p.readNumbers(body[p.end:])

	e := &c.Estimate
	e.Text, e.Media, e.Audio = (p.text+3)/4+p.messages, p.media, p.audio
	if set.tokens > 0 {
		e.Input, e.Text = set.tokens, 0
	}
	e.Cacheable = e.Cacheable || p.cacheable
	e.Hidden = e.Hidden || p.stored
	e.TopUp = c.Provider.TopUp && c.Format == OpenAIResponses
	if c.generates() {
		const most = 1 << 10
		e.MaxOutput = set.maxOutput * min(max(set.choices, 1)*min(max(set.prompts, 1), most), most)
		e.Uncapped = set.maxOutput == 0
	}
	c.Needs.Images = p.parts > 0
	c.Repeatable = !set.stateful && !p.stored
}

// prices returns what media cost. Claude's are the same wherever it is served.
func (c *Call) prices() *Media {
	if c.Format == AnthropicMessages && (c.Provider.Media == Media{} || strings.HasPrefix(c.Model, "claude")) {
		return &claudeMedia
	}
	return &c.Provider.Media
}

// readForm reads a multipart call: a transcription, a translation or an image edit.
func (c *Call) readForm(contentType string, body []byte) {
	_, params, _ := mime.ParseMediaType(contentType) // without a boundary there are no parts
	form := multipart.NewReader(bytes.NewReader(body), params["boundary"])
	p := prompt{prices: c.prices()}
	for {
		part, err := form.NextRawPart()
		if err != nil {
			break
		}
		head, _ := io.ReadAll(io.LimitReader(part, maxName)) // an error ends the form at the next part
		rest, _ := io.Copy(io.Discard, part)
		size := int64(len(head)) + rest
		switch name := part.FormName(); {
		case name == "model":
			c.Model = cmp.Or(c.Model, boundedName(string(head)))
		case name == "stream":
			c.Stream = string(head) == "true"
		case name == "prompt":
			p.text += size
		case name == "file":
			p.add(mediaPart{kind: audio, size: size})
		case part.FileName() != "":
			p.add(mediaPart{kind: image})
		}
	}
	c.Estimate = reserve.Estimate{Text: (p.text + 3) / 4, Media: p.media, Audio: p.audio}
	c.Repeatable = true
}
