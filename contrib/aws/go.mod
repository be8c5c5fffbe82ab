module github.com/llmthrottle/llmthrottle/contrib/aws

go 1.27.0

require (
	github.com/aws/aws-sdk-go-v2 v1.52.1
	github.com/aws/aws-sdk-go-v2/service/bedrockruntime v1.66.4
	github.com/aws/smithy-go v1.35.0
	github.com/llmthrottle/llmthrottle v0.0.0-20270108113858-199e9ac14b6d
)

require (
	github.com/aws/aws-sdk-go-v2/aws/protocol/eventstream v1.8.3 // indirect
	github.com/aws/aws-sdk-go-v2/internal/configsources v1.5.21 // indirect
	github.com/aws/aws-sdk-go-v2/internal/endpoints/v2 v2.8.21 // indirect
	github.com/cenkalti/backoff/v7 v7.1.5 // indirect
	github.com/tidwall/gjson v1.22.4 // indirect
	github.com/tidwall/match v1.2.3 // indirect
	github.com/tidwall/pretty v1.3.2 // indirect
	go.yaml.in/yaml/v4 v4.0.0 // indirect
	golang.org/x/time v0.16.0 // indirect
)

replace github.com/llmthrottle/llmthrottle => ../..
