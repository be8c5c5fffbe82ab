package providers_test

import (
	"strings"
	"testing"

	"github.com/llmthrottle/llmthrottle/providers"
)

func TestRewrite(t *testing.T) {
	c := newCatalog(t)
	for _, tt := range []struct{ url, body, wantURL, wantBody string }{
		{chatURL, ` {"x":{"model":"a"}, "model" : "a","n":1.0}`, chatURL, ` {"x":{"model":"a"}, "model" : "b/c","n":1.0}`},
		{azureURL, `{}`, strings.Replace(azureURL, "prod", "b%2Fc", 1), `{}`},
		{converseURL, `{}`, bedrockURL + "b%2Fc/converse", `{}`},
		{
			"https://generativelanguage.googleapis.com/v1beta/models/a:batchEmbedContents", `{"requests":[{"model":"models/a"},{"model":"models/a"}]}`,
			"https://generativelanguage.googleapis.com/v1beta/models/b%2Fc:batchEmbedContents", `{"requests":[{"model":"models/b/c"},{"model":"models/b/c"}]}`,
		},
	} {
		req, body := post(tt.url), []byte(tt.body)
		u, got, err := matchRequest(t, c, req, tt.body).Rewrite(req.URL, body, "b/c")
		if err != nil {
			t.Fatal(err)
		}
		check(t, "rewritten", [2]string{u.String(), string(got)}, [2]string{tt.wantURL, tt.wantBody})
		check(t, "original", [2]string{req.URL.String(), string(body)}, [2]string{tt.url, tt.body})
	}
	for name, m := range map[string]*matched{
		"signed":     match(t, c, converseURL, "{}", "Authorization: AWS4-HMAC-SHA256"),
		"compressed": match(t, c, chatURL, gzipped(`{"model":"a"}`), "Content-Encoding: gzip"),
		"no model":   match(t, c, chatURL, "{}"),
	} {
		if _, _, err := m.Rewrite(post(chatURL).URL, []byte("{}"), "b"); err == nil {
			t.Errorf("%s: rewritten", name)
		}
	}
}

func TestServes(t *testing.T) {
	c := newCatalog(t,
		quota{Provider: "bedrock", Model: "us.anthropic.claude-sonnet-4-6", Fallback: []string{"amazon.nova-pro-v1:0"}},
		quota{Provider: "bedrock", Model: "amazon.nova-pro-v1:0", Abilities: providers.Abilities{ContextLength: 1000, Tools: true}})
	for _, tt := range []struct {
		url, body, header string
		want              bool
	}{
		{converseURL, `{"toolConfig":{"tools":[{"toolSpec":{}}]}}`, "", true},
		{converseURL, `{"inferenceConfig":{"maxTokens":1001}}`, "", false},
		{converseURL, `{"outputConfig":{"textFormat":{"type":"json_schema"}}}`, "", false},
		{converseURL, `{"image":{"source":{"bytes":"abcd"}}}`, "", false},
		{converseURL, `{}`, "Authorization: AWS4-HMAC-SHA256", false},
		{converseURL, `{"cachedContent":"cachedContents/abc"}`, "", false},
		{invokeURL, `{}`, "", false}, // the body is in Anthropic's format
	} {
		m := match(t, c, tt.url, tt.body, tt.header)
		check(t, tt.body+tt.header, m.entry.Fallback[0].Serves(&m.Call), tt.want)
	}
}
