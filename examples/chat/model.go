package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/openai/openai-go/v4"
	"github.com/openai/openai-go/v4/option"

	"github.com/llmthrottle/llmthrottle"
	"github.com/llmthrottle/llmthrottle/retry"
)

const modelName = "gpt-5-mini"

type model struct{ client openai.Client }

func newModel(throttled *http.Client, key string) *model {
	return &model{openai.NewClient(
		option.WithHTTPClient(throttled), option.WithBaseURL("https://api.openai.com/v1"), option.WithAPIKey(key),
	)}
}

func (m *model) ask(ctx context.Context, message string) (string, error) {
	reply, err := m.client.Chat.Completions.New(ctx, openai.ChatCompletionNewParams{
		Model:               modelName,
		Messages:            []openai.ChatCompletionMessageParamUnion{openai.UserMessage(message)},
		MaxCompletionTokens: openai.Int(500),
	})
	if err != nil {
		return "", err
	}
	if len(reply.Choices) == 0 {
		return "", errors.New("the reply has no choices")
	}
	return reply.Choices[0].Message.Content, nil
}

// busy reports whether err means "come back later", and when.
func busy(err error) (after time.Duration, ok bool) {
	if refusal, is := errors.AsType[*llmthrottle.Refusal](err); is {
		after, ok = refusal.RetryAfter, errors.Is(err, llmthrottle.ErrBusy)
	} else if answer, is := errors.AsType[*openai.Error](err); is && answer.StatusCode == http.StatusTooManyRequests {
		// The provider asked for a longer wait than the call had.
		after, ok = retry.ParseAfter(answer.Response.Header, time.Now()), true
	}
	return max(after, time.Second), ok
}

// private returns an error that is fit for a log. A provider's own may quote the prompt.
func private(err error) error {
	if answer, ok := errors.AsType[*openai.Error](err); ok {
		return fmt.Errorf("the provider answered with status %d, code %q", answer.StatusCode, answer.Code)
	}
	return err
}
