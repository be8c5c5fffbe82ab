package providertest

import (
	"cmp"
	"errors"
	"io"
	"math"
	"net/http"
	"slices"
	"time"
)

// This file is a call's life at the provider: arrive, take a slot, begin,
// generate, finish.

// ErrReset is the error of a connection that a [Fault] has reset.
var ErrReset = errors.New("providertest: connection reset by peer")

const (
	tokensPerImage = 765
	// pulse is how often a stream delivers, and how often generation that can be
	// cut short looks at the output limit.
	pulse = 100 * time.Millisecond
)

func (f *flight) arriveLocked() {
	p := f.p
	p.stats.Requests++
	p.stats.Models[f.Model]++
	f.serial = p.stats.Requests
	if len(p.faults) > 0 {
		f.fault, p.faults = p.faults[0], p.faults[1:]
	}
	f.tokenizeLocked()
	if r := f.fault.refusal(p.limits); r.cause != 0 && f.fault.Break == 0 {
		f.refuseLocked(r)
		return
	}
	r, refused := f.judgeLocked()
	f.spilled = f.spills(refused)
	if refused && !f.spilled {
		f.refuseLocked(r)
		return
	}
	f.admitLocked()
}

// tokenizeLocked counts the prompt and decides the length of the reply.
func (f *flight) tokenizeLocked() {
	p, cfg := f.p, &f.p.cfg
	prefixTokens := int(math.Round(float64(f.PrefixBytes) / cfg.BytesPerToken))
	noise := 1 + cfg.TokenNoise*(2*p.rng.Float64()-1)
	f.prompt.Input = max(1, int(math.Round(float64(f.PromptBytes-f.PrefixBytes)/cfg.BytesPerToken*noise))+f.media*tokensPerImage)
	switch {
	case prefixTokens < cacheMinimum && !f.PrefixCached:
		f.prompt.Input += prefixTokens
	case f.PrefixCached, p.cache.has(f.prefix(), p.now):
		f.prompt.CacheRead = prefixTokens
	case f.format.marksCache:
		f.prompt.CacheWrite = prefixTokens
	default:
		f.prompt.Input += prefixTokens
	}
	if !f.format.embeds {
		f.wanted = cmp.Or(max(0, f.Output), cfg.OutputTokens)
	}
	if f.MaxOutput > 0 && f.wanted > f.MaxOutput {
		f.wanted, f.capped = f.MaxOutput, true
	}
	if f.fault.Break != 0 {
		f.wanted = min(f.wanted, max(0, f.fault.AfterTokens))
	}
	f.bill = bill{
		model:    f.Model,
		estimate: float64((f.PromptBytes-f.toolBytes)/4 + f.messages + 1 + f.media*tokensPerImage),
		fresh:    float64(f.prompt.Input + f.prompt.CacheWrite),
		cached:   float64(f.prompt.CacheRead),
		cap:      float64(f.MaxOutput),
		bestOf:   float64(max(1, f.bestOf)),
		weight:   cfg.OutputWeight,
	}
}

func (f *flight) prefix() prefix { return prefix{f.PrefixID, f.PrefixBytes} }

// accounting is how pl counts this call. OpenAI's Responses API, unlike its
// chat API, charges real usage.
func (f *flight) accounting(pl *pool) *accounting {
	if cfg := &f.p.cfg; f.format == responses && cfg.Kind == OpenAI && cfg.Charge == 0 && pl.dim.combinesTokens() {
		return &charges[ChargeUsage]
	}
	return &pl.accounting
}

// judgeLocked returns the refusal with the longest wait, if any limit has one.
func (f *flight) judgeLocked() (worst refusal, refused bool) {
	p := f.p
	for _, pl := range p.pools {
		if pl.metered && p.vendor.cutsShort {
			continue
		}
		r, no := pl.judge(f.accounting(pl).hold(f.bill))
		if r.cause == TooLarge {
			return r, true
		}
		if no && (!refused || r.wait > worst.wait) {
			worst, refused = r, true
		}
	}
	queue := p.vendor.queue
	if queue > 0 {
		queue = cmp.Or(p.limits.Queue, queue)
	}
	switch {
	case refused:
		return worst, true
	case p.cfg.BurstProtection && p.ramp.tooSteep():
		return refusal{cause: SlowDown}, true
	case !p.slotFreeLocked() && len(p.waiting) >= queue:
		return refusal{cause: TooManyInFlight, limit: p.limits.Concurrency}, true
	}
	return refusal{}, false
}

// spills reports whether the call is served outside the provisioned quota.
func (f *flight) spills(refused bool) bool {
	switch f.p.cfg.Kind {
	case AzurePTU:
		return refused && (f.p.cfg.Spillover || f.Header.Get("X-Ms-Spillover-Deployment") != "")
	case VertexProvisioned:
		asked := f.Header.Get("X-Vertex-Ai-Llm-Request-Type")
		return asked == "shared" || refused && asked != "dedicated"
	default:
		return false
	}
}

// poolsLocked returns the pools that the call draws on.
func (f *flight) poolsLocked() []*pool {
	if f.spilled {
		return nil
	}
	return f.p.pools
}

func (f *flight) refuseLocked(r refusal) {
	p := f.p
	f.failLocked(r)
	for _, pl := range p.pools {
		if spends := p.vendor.refusalSpends; spends != nil && pl.dim.countsRequests() && spends(f.response.Status, pl.dim) {
			pl.take(min(1, max(0, pl.capacity()-pl.used())))
		}
		f.readings[pl.dim] = pl.read(p.now)
	}
	f.post(doneNews)
}

// failLocked answers with an error status.
func (f *flight) failLocked(r refusal) {
	f.refusal = r
	f.respondLocked(cmp.Or(f.fault.Status, f.wording().status))
	if f.response.Status == http.StatusTooManyRequests {
		f.p.stats.Throttled++
	} else {
		f.p.stats.Failed++
	}
}

func (f *flight) respondLocked(status int) {
	f.response, f.headedAt = Response{Status: status, flight: f}, f.p.now
	if status == http.StatusOK && f.Stream && f.format.opensWithUsage {
		f.response.Usage = f.prompt
	}
	f.post(headNews)
}

func (f *flight) admitLocked() {
	p := f.p
	worth := 0.0
	for _, pl := range f.poolsLocked() {
		n := f.accounting(pl).hold(f.bill)
		pl.take(n)
		f.held[pl.dim], f.readings[pl.dim] = n, pl.read(p.now)
		if dimensionFacts[pl.dim].period != day {
			worth = max(worth, n/pl.rate)
		}
	}
	p.ramp.add(worth)
	if f.spilled {
		p.stats.Spilled++
	}
	p.stats.InFlight++
	p.stats.PeakInFlight = max(p.stats.PeakInFlight, p.stats.InFlight)
	f.admittedAt, f.state = p.now, queued
	if f.spilled || p.slotFreeLocked() {
		f.takeSlotLocked()
	} else {
		p.waiting = append(p.waiting, f)
	}
}

func (f *flight) takeSlotLocked() {
	f.p.running++
	f.slotAt, f.state = f.p.now, prefilling
	f.after(f.p.cfg.Latency.FirstToken, (*flight).beginLocked)
}

// beginLocked is the moment of the first token.
func (f *flight) beginLocked() {
	p := f.p
	if f.PrefixBytes > 0 {
		p.cache.store(f.prefix(), p.now)
	}
	f.settleLocked(firstToken)
	f.firstTokenAt, f.state = p.now, generating
	if !f.spilled {
		p.generating++
	}
	if f.Stream && (f.fault.Break != Reset || f.wanted > 0) {
		f.respondLocked(http.StatusOK)
	}
	f.generateLocked()
}

// generateLocked runs at each pulse that matters, and at the last token.
func (f *flight) generateLocked() {
	p := f.p
	produced := f.producedLocked()
	if p.vendor.cutsShort {
		if pl := p.poolLocked(outputTPM); pl != nil && pl.used() >= pl.capacity() && produced < f.wanted {
			f.wanted, f.result.CutShort = produced, true
		}
	}
	if produced == f.wanted {
		f.finishLocked()
		return
	}
	left := f.firstTokenAt + seconds(float64(f.wanted)/p.cfg.Latency.TokensPerSecond) - p.now
	if f.progress != nil {
		f.post(progressNews)
	}
	if f.progress != nil || p.vendor.cutsShort {
		left = min(left, pulse)
	}
	f.after(max(left, 1), (*flight).generateLocked)
}

func (f *flight) producedLocked() int {
	switch rate := f.p.cfg.Latency.TokensPerSecond; {
	case f.state != generating:
		return 0
	case rate == 0:
		return f.wanted
	default:
		return int(min(float64(f.wanted), rate*(f.p.now-f.firstTokenAt).Seconds()+slack))
	}
}

func (f *flight) finishLocked() {
	p, res := f.p, &f.result
	whole := f.fault.Break == 0
	f.releaseLocked(f.wanted, whole && !res.CutShort)
	res.Spilled = f.spilled
	res.Reported = whole && (!f.Stream || !f.format.usageOnRequest || f.IncludeUsage || p.vendor.usageUnasked)
	switch {
	case f.fault.Break == InStream && !f.Stream:
		f.failLocked(f.fault.refusal(p.limits))
	case !whole:
		f.breakLocked()
		p.stats.Failed++
	case res.CutShort:
		p.stats.CutShort++
	default:
		p.stats.Completed++
	}
	if !f.Stream && (whole || f.fault.Break == Truncate) {
		f.respondLocked(http.StatusOK)
	}
	f.post(doneNews)
}

func (f *flight) breakLocked() {
	switch f.fault.Break {
	case InStream:
		f.refusal = f.fault.refusal(f.p.limits)
		f.result.StreamError = f.errorBody()
	case Truncate:
		f.result.Err = io.ErrUnexpectedEOF
	default:
		f.result.Err = ErrReset
	}
}

// releaseLocked ends the call at the provider, however it ended.
func (f *flight) releaseLocked(produced int, completed bool) {
	p := f.p
	f.bill.output = float64(produced)
	if f.state == generating && !f.spilled {
		p.generating--
		f.held[outputTPM] += p.cfg.Latency.TokensPerSecond * (p.now - f.firstTokenAt).Seconds()
	}
	f.settleLocked(finished)
	if f.state == queued {
		p.waiting = slices.DeleteFunc(p.waiting, func(w *flight) bool { return w == f })
	} else {
		p.running--
		p.fillSlotsLocked()
	}
	if completed {
		p.slots.Spent += (p.now - f.slotAt).Seconds()
		for _, pl := range f.poolsLocked() {
			pl.usage.Spent += f.held[pl.dim]
		}
	}
	f.state = outside
	f.result.Usage = f.usage(produced)
	p.stats.Tokens.add(f.result.Usage)
	p.stats.InFlight--
}

func (f *flight) usage(produced int) Usage {
	u := f.prompt
	u.Output, u.Reasoning = produced, min(produced, int(f.p.cfg.ReasoningShare*float64(f.wanted)))
	return u
}

// settleLocked makes the corrections that fall due at s. A header that has not
// left yet reports a correction at the first token, and a charge that was made
// only afterwards; any other header reports the moment of admission.
func (f *flight) settleLocked(s stage) {
	for _, pl := range f.poolsLocked() {
		a := f.accounting(pl)
		if a.final == nil || a.settles != s {
			continue
		}
		final := a.final(f.bill)
		more := final - f.held[pl.dim]
		if more >= 0 {
			pl.take(more)
		} else {
			pl.refund(-more, f.admittedAt)
		}
		f.held[pl.dim] = final
		if f.response.Status == 0 && (s == firstToken || a.hold(f.bill) == 0) {
			f.readings[pl.dim] = pl.read(f.p.now)
		}
	}
}
