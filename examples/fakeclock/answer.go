// Package fakeclock shows how to test code that is throttled. Its tests run minutes of
// waiting in milliseconds, against a simulated provider, with no key and no network:
//
//	go test -v .
package fakeclock

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/openai/openai-go/v4"
	"github.com/openai/openai-go/v4/responses"

	"github.com/llmthrottle/llmthrottle"
)

// Answer is the code under test. It asks a model for someone who is waiting, and tells
// them when to come back if the quota is spent.
func Answer(ctx context.Context, client openai.Client, question string) (string, error) {
	reply, err := client.Responses.New(llmthrottle.WithClass(ctx, llmthrottle.Interactive), responses.ResponseNewParams{
		Model: "gpt-5-mini",
		Input: responses.ResponseNewParamsInputUnion{OfString: openai.String(question)},
	})
	if refusal, ok := errors.AsType[*llmthrottle.Refusal](err); ok && errors.Is(err, llmthrottle.ErrBusy) {
		return fmt.Sprintf("Try again in %v.", refusal.RetryAfter.Round(time.Second)), nil
	} else if err != nil {
		return "", err
	}
	return reply.OutputText(), nil
}
