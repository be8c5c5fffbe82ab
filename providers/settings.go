package providers

import (
	"strings"

	"github.com/tidwall/gjson"
)

// settings are the members of a request that are not its prompt. The formats use
// different names, or the same names alike, so one reader serves them all.
type settings struct {
	call                        *Call
	maxOutput, choices, prompts int64
	tokens                      int64 // of a prompt that is given as token IDs
	stateful                    bool

	group bool // the scanner is in an object of settings
	tools int  // the depth of the list of tools that it is in, or zero
}

func (set *settings) read(s *scanner) {
	switch {
	case !s.named:
		if s.depth == 1 && s.key == "prompt" {
			set.prompts++
		}
	case set.tools > 0 && s.depth > set.tools:
		set.readTool(s)
	case s.depth == 1:
		set.group, set.tools = false, 0
		if !s.empty() {
			set.readTop(s)
		}
	case set.group && s.depth == 2:
		if set.tools = 0; !s.empty() {
			set.readSetting(s)
		}
	}
}

func (set *settings) readTop(s *scanner) {
	c := set.call
	switch s.key {
	case "model":
		if c.Model == "" && s.opens == '"' {
			c.Model = strings.Clone(boundedName(gjson.Parse(s.json[s.valueAt:s.at]).Str))
		}
	case "stream":
		c.Stream = c.Stream || s.opens == 't'
	case "generationConfig", "generation_config", "inferenceConfig", "textGenerationConfig", "parameters",
		"text", "output_config", "outputConfig", "toolConfig", "resumption":
		set.group = true
	case "input", "prompt":
		set.readInput(s)
	case "cachedContent", "cached_content":
		c.Continuation, c.Estimate.Hidden, c.Estimate.Cacheable = true, true, true
	case "promptVariables":
		c.Estimate.Hidden = true
	case "previous_response_id", "previous_interaction_id", "conversation", "container", "agent", "agent_id", "thread":
		c.Estimate.Hidden, set.stateful = true, true
	case "store", "background":
		set.stateful = true
	case "prompt_cache_key":
		c.Estimate.Cacheable = true
	default:
		set.readSetting(s)
	}
}

// readSetting reads a member that may be at the top or in an object of settings.
func (set *settings) readSetting(s *scanner) {
	c := set.call
	switch s.key {
	case "max_tokens", "max_completion_tokens", "max_output_tokens", "maxOutputTokens", "maxTokens",
		"max_new_tokens", "max_gen_len", "max_tokens_to_sample", "maxTokenCount":
		set.maxOutput = max(set.maxOutput, s.count())
	case "n", "best_of", "candidateCount", "candidate_count":
		set.choices = max(set.choices, s.count())
	case "tools", "functions":
		c.Needs.Tools, set.tools = true, s.depth
	case "mcp_servers", "web_search_options", "data_sources", "enable_search", "plugins":
		c.Needs.Tools, c.Estimate.Hidden, set.stateful = true, true, true
	case "response_format", "format", "output_format", "textFormat":
		// Plain text is the one format that takes few words to ask for.
		format, _, _ := strings.Cut(s.json[s.valueAt:min(len(s.json), s.valueAt+64)], "}")
		plain := s.opens != '{' || gjson.Get(format, "type").Str == "text"
		c.Needs.StructuredOutput = c.Needs.StructuredOutput || !plain
	case "responseSchema", "response_schema", "responseJsonSchema", "response_json_schema":
		c.Needs.StructuredOutput = true
	case "responseMimeType", "response_mime_type":
		c.Needs.StructuredOutput = c.Needs.StructuredOutput || strings.HasSuffix(s.text, "json")
	case "continuationToken", "continuation_token":
		c.Continuation, c.Estimate.Hidden = true, true
	case "token": // as in Anthropic's resumption
		if set.group {
			c.Continuation, c.Estimate.Hidden = true, true
		}
	}
}

// readInput notes a prompt that is not text: a stored one, or token IDs.
func (set *settings) readInput(s *scanner) {
	switch c := set.call; {
	case c.Format == OpenAIResponses:
		if s.opens == '{' { // it may have hosted tools
			c.Estimate.Hidden, set.stateful = true, true
		}
	case s.opens == '[' && (c.Format == OpenAIEmbeddings || c.Format == OpenAICompletions):
		ids, _, _ := strings.Cut(s.json[s.valueAt:], `"`)
		if ids = strings.TrimRight(ids, ",} \t\r\n"); strings.HasSuffix(ids, "]") {
			set.tokens, set.prompts = int64(strings.Count(ids, ",")+1), int64(strings.Count(ids, "[")-1)
		}
	}
}

// readTool reads a member of a tool, to tell whether the provider runs the tool.
func (set *settings) readTool(s *scanner) {
	var hosted bool
	switch format := set.call.Format; {
	case s.key == "type" && s.opens == '"':
		hosted = !hasPrefix(s.text, "function", "custom", "namespace",
			"bash", "text_editor", "computer", "memory", "local_shell", "apply_patch")
	case format == GeminiGenerate, format == BedrockConverse: // the key is the type
		hosted = !s.empty() && !hasPrefix(s.key, "function", "toolSpec", "cachePoint")
	}
	if hosted {
		set.call.Estimate.Hidden, set.stateful = true, true
	}
}
