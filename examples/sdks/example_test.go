package sdks_test

import (
	"context"
	"fmt"
	"log"

	"github.com/openai/openai-go/v4"
	"github.com/openai/openai-go/v4/option"

	"github.com/llmthrottle/llmthrottle"
)

// This is the whole set-up for a real key, which the SDK reads from OPENAI_API_KEY.
// It is compiled, but not run.
func Example() {
	t, err := llmthrottle.New(llmthrottle.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer t.Close()

	client := openai.NewClient(option.WithHTTPClient(t.Client()))

	reply, err := client.Chat.Completions.New(context.Background(), openai.ChatCompletionNewParams{
		Model:    "gpt-5-mini",
		Messages: []openai.ChatCompletionMessageParamUnion{openai.UserMessage("Hello")},
	})
	if err != nil {
		log.Print(err)
		return
	}
	fmt.Println(reply.Choices[0].Message.Content)
}
