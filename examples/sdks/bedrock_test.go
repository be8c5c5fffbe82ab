package sdks

import (
	"context"
	"net/http"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime"
	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime/types"

	"github.com/llmthrottle/llmthrottle"
	throttleaws "github.com/llmthrottle/llmthrottle/contrib/aws"
	"github.com/llmthrottle/llmthrottle/providers/providertest"
)

const claudeOnBedrock = "us.anthropic.claude-sonnet-4-5-20250929-v1:0"

var bedrockRecipes = []recipe{
	{
		name: "bedrockruntime", kind: providertest.Bedrock, provider: "bedrock", model: claudeOnBedrock,
		connect: func(t *llmthrottle.Throttle, network http.RoundTripper) (client, error) {
			cfg := awsConfig(network)
			return converser{bedrockruntime.NewFromConfig(cfg, bedrockruntime.WithAPIOptions(throttleaws.Middleware(t)))}, nil
		},
	},
	{
		name: "bedrockruntime transport", kind: providertest.Bedrock, provider: "bedrock", model: claudeOnBedrock, signedFirst: true,
		connect: func(t *llmthrottle.Throttle, network http.RoundTripper) (client, error) {
			return converser{bedrockruntime.NewFromConfig(awsConfig(t.Transport(network)))}, nil
		},
	},
}

func awsConfig(transport http.RoundTripper) aws.Config {
	return aws.Config{
		Region:      "us-east-1",
		Credentials: credentials.NewStaticCredentialsProvider("dummy", "dummy", ""),
		HTTPClient:  &http.Client{Transport: transport},
	}
}

// converser calls Converse through the AWS SDK.
type converser struct{ *bedrockruntime.Client }

func conversation(prompt string) []types.Message {
	return []types.Message{{Role: types.ConversationRoleUser, Content: []types.ContentBlock{&types.ContentBlockMemberText{Value: prompt}}}}
}

func (c converser) ask(ctx context.Context, model, prompt string) (string, error) {
	reply, err := c.Converse(ctx, &bedrockruntime.ConverseInput{ModelId: &model, Messages: conversation(prompt)})
	if err != nil {
		return "", err
	}
	return reply.Output.(*types.ConverseOutputMemberMessage).Value.Content[0].(*types.ContentBlockMemberText).Value, nil
}

func (c converser) stream(ctx context.Context, model, prompt string) (stream, error) {
	reply, err := c.ConverseStream(ctx, &bedrockruntime.ConverseStreamInput{ModelId: &model, Messages: conversation(prompt)})
	if err != nil {
		return nil, err
	}
	s := reply.GetStream()
	return &pulled{close: s.Close, pull: func() (bool, error) {
		if _, ok := <-s.Events(); ok {
			return true, nil
		}
		return false, s.Err()
	}}, nil
}
