package providers_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/llmthrottle/llmthrottle/limiter"
)

func describeReadings(readings []limiter.Reading) string {
	var all []string
	for _, r := range readings {
		s := strings.Replace(fmt.Sprintf("%s %.0f/%.0f", r.Limit.Name, r.Remaining, r.Limit.Amount), " -1/", " ?/", 1)
		if r.Reset != 0 {
			s += " in " + r.Reset.String()
		}
		all = append(all, s)
	}
	return strings.Join(all, ", ")
}

// family returns the three headers of one limit. An empty value is left out.
func family(pattern, limit, remaining, reset string, more ...string) []string {
	for part, value := range map[string]string{"limit": limit, "remaining": remaining, "reset": reset} {
		if value != "" {
			more = append(more, strings.Replace(pattern, "*", part, 1)+": "+value)
		}
	}
	return more
}

const (
	requestHeaders = "x-ratelimit-*-requests"
	tokenHeaders   = "x-ratelimit-*-tokens"
	inputHeaders   = "anthropic-ratelimit-input-tokens-*"
)

func TestReadings(t *testing.T) {
	type reading struct {
		url    string
		header []string
		want   string
	}
	c := newCatalog(t)
	for name, group := range map[string][]reading{
		"periods": {
			{chatURL, family(tokenHeaders, "60000", "59000", "1s"), "tpm 59000/60000 in 1s"},
			{chatURL, family(requestHeaders, "500", "499", "120ms"), "rpm 499/500 in 120ms"},
			{chatURL, family(requestHeaders, "10000", "9999", "8.64s"), "rpd 9999/10000 in 8.64s"},
			{chatURL, family(requestHeaders, "200", "190", "1h9m3.2s"), "rpd 190/200 in 1h9m3.2s"},
			{chatURL, family(requestHeaders, "500", "499", "1s"), "rpm 499/500 in 1s"},
			{chatURL, family(requestHeaders, "60", "59", "6m0s"), "rpm 59/60 in 2m0s"},
			{chatURL, family(tokenHeaders, "60000", "0", "1m20s"), "tpm 0/60000 in 1m20s"},
			{chatURL, family("x-ratelimit-*-project-tokens", "6000", "5900", "1s"), "project_tpm 5900/6000 in 1s"},
			{groqURL, family(requestHeaders, "14400", "14370", "2m59.56s"), "rpd 14370/14400 in 2m59.56s"},
			{mistralURL, family("x-ratelimit-*-req-10-second", "60", "50", ""), "requests/10s 50/60"},
			{azureURL, family(tokenHeaders, "9000", "80", "7", "x-ratelimit-renewalperiod-tokens: 10"), "tokens/10s 80/9000"},
			{azureURL, family(requestHeaders, "600", "599", "500"), "rpm 599/600, rpm/10s ?/100, rpm/1s ?/10"},
			{gatewayURL, family(requestHeaders, "100", "99", "40m0s"), "requests/1h0m0s 99/100 in 40m0s"},
		},
		"resets": {
			{messagesURL, family(inputHeaders, "9000", "8000", "2027-01-04T12:00:07Z"), "input_tpm 8000/9000 in 7s"},
			{messagesURL, family(inputHeaders, "9000", "8000", "2027-01-04T12:05:07Z", "Date: Mon, 04 Jan 2027 12:05:00 GMT"), "input_tpm 8000/9000 in 7s"},
			{messagesURL, family(inputHeaders, "9000", "9000", "1970-01-01T00:00:00Z"), "input_tpm 9000/9000"},
			{groqURL, family(tokenHeaders, "9000", "8000", fmt.Sprint(now.Unix()+7)), "tpm 8000/9000 in 7s"},
			{groqURL, family(tokenHeaders, "9000", "8000", fmt.Sprint(now.UnixMilli()+7500)), "tpm 8000/9000 in 7.5s"},
			{groqURL, family(tokenHeaders, "9000", "8000", "6.5"), "tpm 8000/9000 in 6.5s"},
			{groqURL, family(tokenHeaders, "9000", "8000", "7 or so"), "tpm 8000/9000"},
			{groqURL, family(tokenHeaders, "9000", "8000", "99999999999999999h"), "tpm 8000/9000"},
		},
		"unknowns": {
			{azureURL, family(tokenHeaders, "-1", "-1", "0"), ""},
			{azureURL, family(tokenHeaders, "9000", "-1", ""), "tpm ?/9000"},
			{azureURL, family(tokenHeaders, "", "8000", ""), "tpm 8000/0"},
			{azureURL, family(requestHeaders, "", "19", ""), ""},
			{azureURL, family(requestHeaders, "120", "19", ""), "rpm ?/120, rpm/10s ?/20, rpm/1s ?/2"},
			{gatewayURL, family(tokenHeaders, "None", "None", ""), ""},
			{gatewayURL, family(tokenHeaders, "0", "0", ""), ""},
			{gatewayURL, family(tokenHeaders, "1e99", "NaN", ""), ""},
			{gatewayURL, family(tokenHeaders, "100", "900", ""), "tpm 100/100"},
			{"https://api.x.ai/v1/chat/completions", family(tokenHeaders, "9000", "9000", ""), "tpm ?/9000"},
			{messagesURL, family("anthropic-ratelimit-tokens-*", "9000", "9000", ""), ""},
		},
		"someone else's": {
			{chatURL, family(tokenHeaders, "9000", "0", "", "Cf-Aig-Cache-Status: HIT"), ""},
			{chatURL, family(tokenHeaders, "9000", "0", "", "Age: 30"), ""},
			{chatURL, family(tokenHeaders, "9000", "0", "", "Date: Sun, 03 Jan 2027 12:00:00 GMT"), "tpm ?/9000"},
			{azureURL, family(tokenHeaders, "9000", "0", "", "x-ms-spillover-from-deployment: prod"), ""},
		},
	} {
		t.Run(name, func(t *testing.T) {
			for _, tt := range group {
				got := match(t, c, tt.url, "{}").entry.Readings(nil, header(tt.header...), now)
				check(t, fmt.Sprint(tt.header), describeReadings(got), tt.want)
			}
		})
	}
}

func TestResetOnAFakeClock(t *testing.T) {
	e, start := match(t, newCatalog(t), groqURL, "{}").entry, time.Date(2000, time.January, 1, 0, 0, 0, 0, time.UTC)
	for _, reset := range []int64{start.Unix() + 7, start.UnixMilli() + 7000} {
		got := e.Readings(nil, header(family(tokenHeaders, "9000", "8000", fmt.Sprint(reset))...), start)
		check(t, "reset", got[0].Reset, 7*time.Second)
	}
}

func TestResetTellsAWindowFromABucket(t *testing.T) {
	e := match(t, newCatalog(t), gatewayURL, "{}").entry
	for reset, want := range map[time.Duration]limiter.Shape{6 * time.Second: limiter.Bucket, 47 * time.Second: limiter.Window} {
		got := e.Readings(nil, header(family(tokenHeaders, "1000", "900", reset.String())...), now)
		check(t, reset.String(), got[0].Limit.Shape, want)
	}
}
