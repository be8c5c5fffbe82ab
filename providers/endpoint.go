package providers

import "strings"

// An endpoint is what a path says.
type endpoint struct {
	format   Format
	model    string // still escaped
	modelAt  int
	stream   bool
	distinct bool // no other kind of service is likely to have such a path
}

// findEndpoint knows an API by the end of its path, whatever comes before.
func findEndpoint(path string) (at endpoint) {
	path = strings.TrimSuffix(path, "/")
	slash := strings.LastIndexByte(path, '/')
	if slash < 0 {
		return at
	}
	dir, last := path[:slash], path[slash+1:]
	parent := dir[strings.LastIndexByte(dir, '/')+1:]
	if model, verb, ok := strings.Cut(last, ":"); ok {
		at = googleEndpoint(parent, model, verb)
		at.model, at.modelAt = model, slash+1
		return at
	}

	at.distinct = parent == "" || parent == "openai" || strings.HasPrefix(parent, "v1")
	switch last {
	case "completions":
		if at.format = OpenAICompletions; parent == "chat" {
			at.format, at.distinct = OpenAIChat, true
		}
	case "responses":
		at.format = OpenAIResponses
	case "compact":
		if parent == "responses" {
			at.format, at.distinct = OpenAIResponses, true
		}
	case "embeddings":
		at.format, at.distinct = OpenAIEmbeddings, true
	case "moderations", "rerank":
		at.format = OpenAIEmbeddings
	case "decisions":
		at.format, at.distinct = OpenAIEmbeddings, false
	case "transcriptions", "translations", "speech", "generations", "edits", "variations":
		if parent == "audio" || parent == "images" {
			at.format, at.distinct = OpenAIMedia, true
		}
	case "messages": // not those of a thread or a conversation
		if strings.HasPrefix(parent, "v1") {
			at.format = AnthropicMessages
		}
	case "interactions":
		if !strings.Contains(dir, "/interactions") {
			at.format, at.distinct = GeminiInteraction, strings.HasPrefix(parent, "v1beta")
		}
	case "converse", "converse-stream", "invoke", "invoke-with-response-stream":
		return bedrockEndpoint(dir, last)
	case "generation":
		if strings.Contains(dir, "/services/aigc/") {
			at.format, at.distinct = DashScopeGenerate, true
		}
	default:
		if strings.Contains(dir, "/services/embeddings/") || strings.Contains(dir, "/services/rerank/") {
			at.format, at.distinct = DashScopeEmbed, true
		}
	}
	const azure = "/openai/deployments/"
	if i := strings.Index(path, azure); i >= 0 {
		at.model, at.modelAt, at.distinct = segmentAfter(path, azure), i+len(azure), true
	}
	return at
}

func googleEndpoint(parent, model, verb string) endpoint {
	at := endpoint{stream: strings.HasPrefix(verb, "stream"), distinct: true}
	if parent != "models" && parent != "tunedModels" && parent != "endpoints" {
		return at
	}
	switch verb {
	case "generateContent", "streamGenerateContent":
		at.format = GeminiGenerate
	case "embedContent", "batchEmbedContents":
		at.format = GeminiEmbed
	case "predict":
		at.format, at.distinct = GeminiEmbed, false
	case "rawPredict", "streamRawPredict":
		if strings.HasPrefix(model, "claude") {
			at.format = AnthropicMessages
		} else if model != "count-tokens" {
			at.format = OpenAIChat // as the other partners' models speak
		}
	}
	return at
}

func bedrockEndpoint(dir, action string) endpoint {
	const marker = "/model/"
	i := strings.Index(dir, marker)
	if i < 0 {
		return endpoint{}
	}
	at := endpoint{format: BedrockInvoke, modelAt: i + len(marker), stream: strings.HasSuffix(action, "stream"), distinct: true}
	if at.model = dir[at.modelAt:]; strings.HasPrefix(action, "converse") {
		at.format = BedrockConverse
	}
	return at
}

func segmentAfter(path, marker string) string {
	_, rest, _ := strings.Cut(path, marker)
	segment, _, _ := strings.Cut(rest, "/")
	return segment
}
