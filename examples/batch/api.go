package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/llmthrottle/llmthrottle"
	"github.com/llmthrottle/llmthrottle/jobs"
	"github.com/llmthrottle/llmthrottle/retry"
)

var errKey = errors.New("the provider does not accept the API key")

// An api is a provider that speaks OpenAI's protocol.
type api struct {
	client    *http.Client
	base, key string
}

func newAPI(client *http.Client, base, key string) (*api, error) {
	if u, err := url.Parse(base); err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return nil, errors.New("-url must look like https://api.openai.com")
	}
	// An SDK's base URL ends with the /v1 that each request begins with.
	return &api{client, strings.TrimSuffix(strings.TrimRight(base, "/"), "/v1"), strings.TrimSpace(key)}, nil
}

// send returns the result of a request, or an error if another run might do better.
func (a *api) send(ctx context.Context, job jobs.Job[request]) (result, error) {
	ctx, release := whileWaiting(ctx)
	defer release()
	resp, err := a.post(ctx, job.Input)
	switch {
	case errors.Is(err, llmthrottle.ErrTooLarge):
		return result{ID: job.ID, Error: &failure{"too_large", "The request can never fit the rate limits."}}, nil
	case errors.Is(err, llmthrottle.ErrOutcomeUnknown):
		return result{ID: job.ID, Error: &failure{"outcome_unknown", "The request may have run, and is not safe to repeat."}}, nil
	}
	return result{ID: job.ID, Response: resp}, err
}

func (a *api) post(ctx context.Context, r request) (*response, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, a.base+r.URL, bytes.NewReader(r.Body))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Authorization", "Bearer "+a.key)
	req.Header.Set("Content-Type", "application/json")
	resp, err := a.client.Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	switch {
	case err != nil:
		return nil, err
	case wrongKey(resp.StatusCode, body):
		return nil, errKey
	case !final(resp):
		return nil, fmt.Errorf("the provider answered %s", resp.Status)
	case !json.Valid(body):
		return nil, fmt.Errorf("the answer, %s, is not JSON", resp.Status)
	}
	return &response{resp.StatusCode, resp.Header.Get("X-Request-Id"), body}, nil
}

// Only the opening words of a message count, since the rest may quote the request.
var aboutTheKey = regexp.MustCompile(`(?i)^(\w+ ){0,4}API key\b`)

// wrongKey reports whether an answer rejects the key, as Gemini does with a 400.
func wrongKey(status int, body []byte) bool {
	if status != http.StatusBadRequest {
		return status == http.StatusUnauthorized
	}
	messages := gjson.GetManyBytes(body, "error.message", "0.error.message", "error")
	return slices.ContainsFunc(messages, func(m gjson.Result) bool { return aboutTheKey.MatchString(m.Str) })
}

// final reports whether the request would get the same kind of answer another time.
func final(resp *http.Response) bool {
	switch resp.Header.Get(llmthrottle.VerdictHeader) {
	case retry.TooLarge.String():
		return true
	case "", retry.Final.String():
		status := resp.StatusCode
		return status < http.StatusInternalServerError && status != http.StatusForbidden && status != http.StatusTooManyRequests
	}
	return false
}
