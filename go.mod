module github.com/llmthrottle/llmthrottle

go 1.27.0

require (
	github.com/cenkalti/backoff/v7 v7.1.5
	github.com/google/go-cmp v0.7.0
	github.com/tidwall/gjson v1.22.4
	go.yaml.in/yaml/v4 v4.0.0
	golang.org/x/time v0.16.0
	pgregory.net/rapid v1.3.0
)

require (
	github.com/tidwall/match v1.2.3 // indirect
	github.com/tidwall/pretty v1.3.2 // indirect
)
