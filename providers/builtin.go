package providers

import (
	"slices"
	"time"
)

// builtins returns the providers that need no registration. To add one, write a
// function that describes it and list it here.
func builtins() []Provider {
	all := append([]Provider{openAI(), anthropic(), gemini(), azure(), bedrock(), vertex(), alibaba(), bedrockMantle(), apiManagement()},
		compatibles()...)
	for i := range all {
		all[i].Errors = wary(all[i].Errors)
		all[i].Checked = time.Date(2027, time.January, 2, 0, 0, 0, 0, time.UTC)
	}
	return all
}

// commonHeaders are those that a host of unknown make may send or pass on.
func commonHeaders() []Header { return slices.Concat(openAIHeaders(), anthropicHeaders()) }
