package aws_test

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awsmiddleware "github.com/aws/aws-sdk-go-v2/aws/middleware"
	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime"
	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime/types"
	"github.com/aws/smithy-go/middleware"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/llmthrottle/llmthrottle"
	throttleaws "github.com/llmthrottle/llmthrottle/contrib/aws"
	"github.com/llmthrottle/llmthrottle/providers/providertest"
)

// The tests that every SDK has to pass are in examples/sdks.

func oneAMinute(model string) llmthrottle.Quota {
	return llmthrottle.Quota{Provider: "bedrock", Model: model, Region: region, Limits: llmthrottle.Limits{RPM: 1}}
}

func TestACallOutwaitsSignaturesAndCredentials(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, llmthrottle.Config{Quotas: []llmthrottle.Quota{oneAMinute(model)}})
		start := time.Now()
		var wg sync.WaitGroup
		for range 30 {
			wg.Go(func() {
				if _, err := r.Converse(t.Context(), converseInput("Hello")); err != nil {
					t.Error(err)
				}
			})
		}
		wg.Wait()
		if took, n := time.Since(start), r.provider.Stats().Completed; n != 30 || took < 29*time.Minute {
			t.Errorf("%d calls took %v, want 30 in 29 minutes", n, took)
		}
	})
}

func TestEveryModelCallIsMetered(t *testing.T) {
	body := []byte(`{"anthropic_version":"bedrock-2023-05-31","max_tokens":100,"messages":[{"role":"user","content":"Hello"}]}`)
	const profile = "arn:aws:bedrock:us-east-1:123456789012:application-inference-profile/abc123"
	for name, call := range map[string]func(context.Context, *rig) error{
		"Converse": func(ctx context.Context, r *rig) error {
			in := converseInput("Hello")
			in.ModelId = new(profile)
			_, err := r.Converse(ctx, in)
			return err
		},
		"ConverseStream": func(ctx context.Context, r *rig) error {
			out, err := r.ConverseStream(ctx, &bedrockruntime.ConverseStreamInput{ModelId: new(profile), Messages: converseInput("Hello").Messages})
			if err != nil {
				return err
			}
			for range out.GetStream().Events() {
			}
			return out.GetStream().Close()
		},
		"InvokeModel": func(ctx context.Context, r *rig) error {
			_, err := r.InvokeModel(ctx, &bedrockruntime.InvokeModelInput{ModelId: new(profile), Body: body})
			return err
		},
		"InvokeModelWithResponseStream": func(ctx context.Context, r *rig) error {
			out, err := r.InvokeModelWithResponseStream(ctx, &bedrockruntime.InvokeModelWithResponseStreamInput{ModelId: new(profile), Body: body})
			if err != nil {
				return err
			}
			for range out.GetStream().Events() {
			}
			return out.GetStream().Close()
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newRig(t, llmthrottle.Config{})
				r.provider.Inject(providertest.Fault{Cause: providertest.RateLimited})
				ctx, record := llmthrottle.Track(t.Context())
				if err := call(ctx, r); err != nil {
					t.Fatal(err)
				}
				synctest.Wait()
				got, want := record(), r.provider.Stats().Tokens
				if got.Attempts != 2 || got.Served != profile || int(got.Usage.Input) != want.Input || int(got.Usage.Output) != want.Output {
					t.Errorf("the record is %+v, want two attempts and %+v", got, want)
				}
			})
		})
	}
}

func TestAFallbackIsSigned(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const spare = "us.anthropic.claude-haiku-4-5-20251001-v1:0"
		first, second := oneAMinute(model), oneAMinute(spare)
		first.Fallback, second.Abilities = []string{spare}, llmthrottle.Abilities{ContextLength: 200_000}
		r := newRig(t, llmthrottle.Config{Quotas: []llmthrottle.Quota{first, second}})
		for _, want := range []string{"", spare} {
			out, err := r.Converse(llmthrottle.WithClass(t.Context(), llmthrottle.Interactive), converseInput("Hello"))
			if err != nil {
				t.Fatal(err)
			}
			raw := awsmiddleware.GetRawResponse(out.ResultMetadata).(*smithyhttp.Response)
			if got := raw.Header.Get(llmthrottle.FallbackHeader); got != want {
				t.Errorf("fell back to %q, want %q", got, want)
			}
		}
		if got := r.provider.Stats().Models; got[model] != 1 || got[spare] != 1 {
			t.Errorf("the provider saw %v, want one call of each model", got)
		}
	})
}

func TestRetriesDoNotMultiply(t *testing.T) {
	for name, c := range map[string]struct {
		cfg  llmthrottle.Config
		want int
	}{
		"the throttle's":            {llmthrottle.Config{Retry: llmthrottle.RetryPolicy{Attempts: 4}}, 4},
		"the SDK's, when observing": {llmthrottle.Config{ObserveOnly: true}, 3},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newRig(t, c.cfg)
				for range 20 {
					r.provider.Inject(providertest.Fault{Cause: providertest.RateLimited})
				}
				_, err := r.Converse(t.Context(), converseInput("Hello"))
				if _, ok := errors.AsType[*types.ThrottlingException](err); !ok || r.provider.Stats().Requests != c.want {
					t.Errorf("got %v after %d requests, want a ThrottlingException after %d", err, r.provider.Stats().Requests, c.want)
				}
			})
		})
	}
}

func TestATransportBeneathAdmitsNothingTwice(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, llmthrottle.Config{Quotas: []llmthrottle.Quota{oneAMinute(model)}})
		_, err := r.Converse(t.Context(), converseInput("Hello"), func(o *bedrockruntime.Options) {
			o.HTTPClient = &http.Client{Transport: r.throttle.Transport(r)}
		})
		if n := r.throttle.Snapshot().Total.Requests; err != nil || n != 1 {
			t.Errorf("got %v and %d requests, want one", err, n)
		}
	})
}

func TestACallAdmittedAboveIsStillSigned(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, llmthrottle.Config{})
		outer := r.provider.NewRequest(t.Context(), providertest.Call{Model: model, PromptBytes: 100})
		_, err := llmthrottle.DoRequest(r.throttle, outer, func(req *http.Request, _ func(*http.Response)) (*bedrockruntime.ConverseOutput, error) {
			return r.Converse(req.Context(), converseInput("Hello"))
		})
		if n := r.throttle.Snapshot().Total.Requests; err != nil || n != 1 {
			t.Errorf("got %v and %d requests, want one", err, n)
		}
	})
}

func TestAFailureToGetCredentialsCostsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, llmthrottle.Config{Quotas: []llmthrottle.Quota{{Provider: "bedrock", Model: model, Limits: llmthrottle.Limits{Concurrency: 1, TPM: 1e5}}}})
		loggedOut := errors.New("the session has ended")
		_, err := r.Converse(t.Context(), converseInput("Hello"), func(o *bedrockruntime.Options) {
			o.Credentials = aws.CredentialsProviderFunc(func(context.Context) (aws.Credentials, error) { return aws.Credentials{}, loggedOut })
		})
		if charged := r.throttle.Snapshot().Total.QuotaTokens; !errors.Is(err, loggedOut) || charged != 0 {
			t.Errorf("got %v and a charge of %d, want %v and none", err, charged, loggedOut)
		}
		if _, err := r.Converse(t.Context(), converseInput("Hello")); err != nil || r.provider.Stats().Requests != 1 {
			t.Errorf("the next call got %v, and the provider saw %+v", err, r.provider.Stats())
		}
	})
}

type transportFunc func(*http.Request) (*http.Response, error)

func (f transportFunc) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

func TestTheSDKDoesNotRepeatALargeReplyThatBroke(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		requests := 0
		breaks := transportFunc(func(*http.Request) (*http.Response, error) {
			requests++
			body := io.MultiReader(strings.NewReader(`{"images":["`), iotest.ErrReader(&net.OpError{Op: "read", Err: syscall.ECONNRESET}))
			return &http.Response{StatusCode: http.StatusOK, ContentLength: 1 << 20, Body: io.NopCloser(body)}, nil
		})
		client := bedrockruntime.NewFromConfig(configFor(breaks), bedrockruntime.WithAPIOptions(throttleaws.Middleware(newRig(t, llmthrottle.Config{}).throttle)))
		_, err := client.InvokeModel(t.Context(), &bedrockruntime.InvokeModelInput{ModelId: new(model), Body: []byte("{}")})
		if !errors.Is(err, syscall.ECONNRESET) || requests != 1 {
			t.Errorf("got %v after %d requests", err, requests)
		}
	})
}

func TestOtherOperationsAreLeftAlone(t *testing.T) {
	for _, name := range []string{"PutObject", "CountTokens", "InvokeModelWithBidirectionalStream"} {
		stack := middleware.NewStack(name, smithyhttp.NewStackRequest)
		before := stack.String()
		if err := throttleaws.Middleware(nil)(stack); err != nil || stack.String() != before {
			t.Errorf("got %v, and the stack %v", err, stack)
		}
	}
}

func TestAnUnfamiliarStackIsAnError(t *testing.T) {
	err := throttleaws.Middleware(nil)(middleware.NewStack("Converse", smithyhttp.NewStackRequest))
	if err == nil || !strings.Contains(err.Error(), "GetIdentity") {
		t.Errorf("got %v, want an error that names the missing step", err)
	}
}
