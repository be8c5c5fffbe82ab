package providers

// A prompt is what the items of a request body add up to, in any format.
type prompt struct {
	prices *Media

	text      int64 // decoded bytes
	messages  int64
	media     int64 // tokens
	audio     int64 // the part of media that is audio
	parts     int   // of media
	cacheable bool
	stored    bool // it refers to items that the provider keeps

	role   role   // of the latest key
	parent string // the latest key that opened an object
	end    int    // of the previous item
}

// A role is what a key and its value are to the prompt.
type role uint8

const (
	data     role = iota // both are in it, as in a tool's schema or arguments
	setting              // neither is
	speaker              // a setting that starts a message
	label                // the value is, as text or as media
	verbatim             // the value is, as text whatever it looks like
	sealed               // the value is encrypted reasoning
	caching              // the key asks for the prompt to be cached
	ignored              // the value says nothing of the prompt's size
)

func roleOf(key string) role {
	switch key {
	case "role":
		return speaker
	case "content", "text":
		return verbatim
	case "messages", "contents", "parts", "input", "prompt", "system", "instructions",
		"systemInstruction", "generationConfig", "inferenceConfig",
		"source", "data", "url", "image_url", "inlineData", "inline_data":
		return label
	case "type", "model", "id", "tool_call_id", "tool_use_id", "call_id", "toolUseId", "status",
		"media_type", "mime_type", "mimeType", "format", "detail", "ttl", "user", "user_id",
		"anthropic_version", "service_tier", "prompt_cache_key", "encoding_format", "dimensions",
		"stream", "stream_options", "include_usage", "store", "temperature", "top_p", "topP", "n", "seed",
		"max_tokens", "max_completion_tokens", "max_output_tokens", "maxTokens", "maxOutputTokens",
		"responseMimeType", "response_mime_type", "previous_response_id", "reasoning_effort":
		return setting
	case "signature", "thoughtSignature", "thought_signature", "continuationToken", "continuation_token",
		"encrypted_content", "encrypted_index":
		return sealed
	case "cache_control", "cachePoint":
		return caching
	}
	return data
}

func (p *prompt) read(s *scanner) {
	p.readNumbers(s.json[p.end:s.start])
	if p.end = s.at; s.named {
		if p.role = roleOf(s.key); s.depth == 2 && s.key == "token" && p.parent == "resumption" {
			p.role = ignored
		}
		switch p.role {
		case data:
			p.text += int64(len(s.key))
		case speaker:
			p.messages++
		case caching:
			p.cacheable = p.cacheable || s.opens == '{'
		}
		if s.opens == '{' {
			p.parent = s.key
		}
	}
	switch {
	case s.size == 0, p.role == ignored:
	case (p.role == setting || p.role == speaker) && s.size <= 256:
		p.stored = p.stored || s.text == "item_reference"
	case p.role == verbatim:
		p.text += int64(s.size)
	case p.role == sealed:
		p.text += int64(s.size) / 3 // about what it was when it was written
	default:
		if part, ok := findMedia(s, p.parent); ok {
			p.add(part)
		} else {
			p.text += int64(s.size)
		}
	}
}

func (p *prompt) add(part mediaPart) {
	n := p.prices.price(part)
	p.parts++
	p.media += n
	if part.kind == audio {
		p.audio += n
	}
}

// readNumbers counts the digits between two items, as in a tool's result.
func (p *prompt) readNumbers(gap string) {
	if len(gap) <= 3 || p.role == setting {
		return
	}
	for i := range len(gap) {
		if gap[i]-'0' <= 9 {
			p.text++
		}
	}
}
