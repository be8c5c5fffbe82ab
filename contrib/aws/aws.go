// Package aws throttles Amazon Bedrock calls made with the AWS SDK for Go v2.
//
// A transport sees a request only once it has been signed, and a signature lasts
// five minutes. This middleware waits above the signer, so a call can queue for any
// length of time and can fall back to another model. Each attempt fetches its
// credentials and is signed after it has been admitted.
package aws

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/aws/smithy-go/middleware"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/llmthrottle/llmthrottle"
)

// Middleware returns an API option that sends Converse, InvokeModel and their
// streaming forms through t. Pass it to bedrockruntime.WithAPIOptions, or add it to
// the APIOptions of an aws.Config: it leaves every other operation alone.
//
// The throttle makes the retries, and the SDK does not repeat them. The error of a
// call that is given up wraps the SDK's own error for the last attempt.
func Middleware(t *llmthrottle.Throttle) func(*middleware.Stack) error {
	return func(stack *middleware.Stack) error {
		switch stack.ID() {
		case "Converse", "ConverseStream", "InvokeModel", "InvokeModelWithResponseStream":
			return install(stack, &operation{t: t})
		}
		return nil
	}
}

const id = "llmthrottle"

// install puts op where the endpoint is known. The SDK fetches credentials before
// that, and they might expire in the queue, so that step moves below op.
func install(stack *middleware.Stack, op *operation) error {
	identity, err := stack.Finalize.Remove("GetIdentity")
	if err == nil {
		err = errors.Join(
			stack.Finalize.Insert(op, "ResolveEndpointV2", middleware.After),
			stack.Finalize.Insert(identity, id, middleware.After),
			stack.Deserialize.Add(op, middleware.After),
		)
	}
	if err != nil {
		return fmt.Errorf("llmthrottle: adding the middleware to %s: %w", stack.ID(), err)
	}
	return nil
}

// An operation is the middleware of one call. The SDK builds a stack for each.
type operation struct {
	t     *llmthrottle.Throttle
	watch func(*http.Response) // for the running attempt
}

type result struct {
	out      middleware.FinalizeOutput
	metadata middleware.Metadata
}

func (*operation) ID() string { return id }

// HandleFinalize runs the rest of the stack once for each attempt.
func (op *operation) HandleFinalize(
	ctx context.Context, in middleware.FinalizeInput, next middleware.FinalizeHandler,
) (middleware.FinalizeOutput, middleware.Metadata, error) {
	req, ok := in.Request.(*smithyhttp.Request)
	if !ok {
		return next.HandleFinalize(ctx, in)
	}
	built := req.Build(ctx)
	last, err := llmthrottle.DoRequest(op.t, built, func(req *http.Request, watch func(*http.Response)) (r result, err error) {
		if req != built { // or it passes through unread
			if in.Request, err = signable(req); err != nil {
				return r, err
			}
		}
		op.watch = watch
		r.out, r.metadata, err = next.HandleFinalize(req.Context(), in)
		return r, err
	})
	return last.out, last.metadata, err
}

// HandleDeserialize shows the throttle a response before the SDK reads it.
func (op *operation) HandleDeserialize(
	ctx context.Context, in middleware.DeserializeInput, next middleware.DeserializeHandler,
) (middleware.DeserializeOutput, middleware.Metadata, error) {
	out, metadata, err := next.HandleDeserialize(ctx, in)
	if resp, ok := out.RawResponse.(*smithyhttp.Response); ok && err == nil && op.watch != nil {
		op.watch(resp.Response)
	}
	return out, metadata, err
}

// signable returns req with a body that the SDK can hash and then rewind.
func signable(req *http.Request) (*smithyhttp.Request, error) {
	body := req.Body
	req.Body, req.GetBody = nil, nil
	return (&smithyhttp.Request{Request: req}).SetStream(body)
}
