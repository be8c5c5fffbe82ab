package limiter

import "time"

const (
	// shortestPause is the pause after a refusal that gives no hint. It doubles
	// with each event in a row, up to longestGuess.
	shortestPause = 200 * time.Millisecond
	longestGuess  = 20 * time.Second
)

// LongestPause is the most that one reply can close a key for. After that, a probe
// asks again. A daily limit that would keep a call waiting longer is exhausted.
const LongestPause = 2 * time.Minute

// A pause is a key's response to refusals.
type pause struct {
	until   instant
	hinted  instant // when the provider said to come back, which may be later
	opened  instant // when the first call of this round was sent
	daily   bool    // a daily quota is spent
	heard   bool    // another replica began it
	round   uint32  // counts events; a refusal of a call from an earlier round is no news
	strikes uint8   // events since a call of the current round was accepted
}

// Pause holds back all calls on a key for d. The key then reopens gradually. A
// key that the limiter does not know is ignored.
func (l *Limiter) Pause(key string, d time.Duration) {
	k := l.find(key)
	if k == nil || d <= 0 {
		return
	}
	g := k.group.lockNow()
	defer g.unlock()
	k.ramp.reopen(k.callRate(g.now))
	g.pauseAll(k, min(d, never))
	g.dispatch()
}

// pauseAll pauses k in every replica.
func (g *group) pauseAll(k *key, d time.Duration) {
	if g.link != nil && g.now.add(d) > k.pause.until {
		k.pause.heard = false
		g.link.sharePause(k)
	}
	g.pauseFor(k, d)
}

func (g *group) pauseFor(k *key, d time.Duration) {
	until := g.now.add(d)
	longer := until.sub(max(k.pause.until, g.now))
	k.pause.until = max(k.pause.until, until)
	if longer > time.Second {
		g.replan(k)
	}
}

// accepted records that the provider took a call.
func (k *key) accepted(t *ticket) {
	if t.answered {
		return
	}
	t.answer()
	if t.round == k.pause.round {
		k.pause.strikes, k.pause.daily = 0, false
	}
	if k.start.window != 0 && k.waiting > 0 {
		k.start.window++
	}
}

// throttled pauses a key for the refusal of t, and returns the pause if the
// refusal is a new event.
func (g *group) throttled(t *ticket, th Throttle, c cause) time.Duration {
	k, p := t.key, &t.key.pause
	isNew := t.round == p.round
	if isNew && t.sent.sub(p.opened) > transit {
		p.strikes = 0 // a refusal comes back fast, so an earlier call was taken
	}
	d := min(th.After, LongestPause)
	switch {
	case th.Daily:
		d = LongestPause
	case isNew && (d <= 0 || p.strikes > 0): // the last hint was not enough
		d = max(d, min(shortestPause<<min(p.strikes, 10), longestGuess))
	}
	if d > 0 && d < LongestPause {
		d += time.Duration(g.limiter.jitter() * float64(min(d/4, time.Second/2)))
	}
	p.daily = th.Daily || p.daily && !isNew
	p.hinted = g.now.add(min(th.After, never))

	if isNew {
		p.round, p.opened = p.round+1, 0
		p.strikes = min(p.strikes+1, 100)
		paced := false
		switch {
		case th.SlowDown:
			k.ramp.slowDown(k.callRate(g.now), k.quota.WarmUp, g.now)
			paced = true
		case !th.Daily && !c.known:
			for _, d := range k.draws {
				if !d.limit.Private {
					d.pool.spread(g.now)
				}
			}
			paced = k.search(t, th.Unit, c.stated, g.now, g.now.add(d))
		}
		switch {
		case d >= LongestPause:
			k.ramp.probe()
		case !paced:
			k.ramp.reopen(k.callRate(g.now) / float64(p.strikes))
		case p.strikes > 1:
			k.trickle(g.now) // it may still be closed, and one call will tell
		}
	}
	g.pauseAll(k, max(d, 0))
	if !isNew {
		return 0
	}
	return d
}

// callRate returns the key's recent calls a second.
func (k *key) callRate(now instant) float64 {
	return k.calls.total(now, callPeriod) / callPeriod.Seconds()
}

// gateWait returns the wait that the key itself imposes, whatever its pools hold.
func (k *key) gateWait(now instant) Prediction {
	if now >= k.pause.until && k.start.window == 0 && k.ramp.rate == 0 && k.quota.WarmUp == 0 {
		return Prediction{}
	}
	return k.gatesWait(now)
}

func (k *key) gatesWait(now instant) Prediction {
	if now < k.pause.until {
		k.start.strain, k.ramp.strain = strain{}, strain{}
		k.ramp.next = max(k.ramp.next, k.pause.until)
		return Prediction{k.pause.until.sub(now), limitPause}
	}
	if wait := max(k.start.wait(now), k.ramp.wait(k, now)); wait > 0 {
		return Prediction{wait, limitRamp}
	}
	return Prediction{}
}
