package providers

import (
	"cmp"
	"slices"
	"strings"
)

// A Catalog is a checked list of quotas. It recognises model calls and finds the
// entry for each. It never changes, so it is safe for concurrent use.
type Catalog struct {
	set      *Set
	entries  []*Entry
	keys     map[string]*Entry
	hosts    map[string]*Provider // that entries name
	exact    map[string][]*Entry  // by model
	patterns []pattern
	learned  map[*Provider][]*Entry // by 1 + the index of a model's rate
}

// A pattern is a model that ends in *.
type pattern struct {
	prefix string
	entry  *Entry
}

// Catalog checks and resolves a list of quotas, which may be empty. An error is
// a [*QuotaError].
func (s *Set) Catalog(quotas []Quota) (*Catalog, error) {
	c := &Catalog{
		set: s, keys: map[string]*Entry{}, hosts: map[string]*Provider{},
		exact: map[string][]*Entry{}, learned: map[*Provider][]*Entry{},
	}
	quotas = slices.Clone(quotas)
	scopes := map[string]*Quota{}
	for i := range quotas {
		q := &quotas[i]
		q.Host = cleanHost(q.Host)
		q.Models, q.Scopes, q.Fallback = slices.Clone(q.Models), slices.Clone(q.Scopes), slices.Clone(q.Fallback)
		if err := s.check(q); err != nil {
			return nil, err.at(i)
		}
		if q.Scope == "" {
			continue
		}
		if scopes[q.Scope] != nil {
			return nil, mistake("scope", "%q is defined twice; merge the two entries", q.Scope).at(i)
		}
		scopes[q.Scope] = q
	}
	for i := range quotas {
		if quotas[i].Scope != "" {
			continue
		}
		if err := c.add(i, &quotas[i], scopes); err != nil {
			return nil, err.at(i)
		}
	}
	if err := c.checkDistinct(); err != nil {
		return nil, err
	}
	if err := c.linkFallbacks(); err != nil {
		return nil, err
	}
	for _, p := range s.providers {
		c.learned[p] = []*Entry{resolveLearned(p, nil)}
		for _, r := range p.mainPool().Rates {
			c.learned[p] = append(c.learned[p], resolveLearned(p, r.Models))
		}
	}
	return c, nil
}

func (p *Provider) mainPool() *Pool {
	if p.splitsTokens() {
		return &p.Input
	}
	return &p.Tokens
}

func (c *Catalog) add(index int, q *Quota, scopes map[string]*Quota) *QuotaError {
	p, _ := c.set.Lookup(q.Provider)
	e := resolve(p, *q, q.ratedModels())
	e.Index, e.models = index, q.allModels()
	parts := []string{q.Provider, q.Host, q.Account, q.Region, e.models[0]}
	e.Key = cmp.Or(q.Name, strings.Join(slices.DeleteFunc(parts, func(s string) bool { return s == "" }), "/"))

	for i, name := range q.Scopes {
		switch {
		case scopes[name] == nil:
			return mistake("scopes", "no entry defines %q; add one with scope: %s and its limits", name, name)
		case slices.Contains(q.Scopes[:i], name):
			return mistake("scopes", "%q is listed twice; remove one", name)
		}
		c.share(e, *scopes[name])
	}
	if err := e.Limits.Validate(); err != nil {
		return mistake("limits", "%v", err)
	}

	c.entries = append(c.entries, e)
	if q.Host != "" && c.hosts[q.Host] == nil {
		c.hosts[q.Host] = p
	}
	for _, model := range e.models {
		if prefix, ok := strings.CutSuffix(model, "*"); ok {
			c.patterns = append(c.patterns, pattern{prefix, e})
		} else {
			c.exact[model] = append(c.exact[model], e)
		}
	}
	return nil
}

// share adds a scope's limits to e. A scope of e's own provider counts calls as
// e does. Any other is a gateway: it counts by its own rule, and the provider's
// headers say nothing of it.
func (c *Catalog) share(e *Entry, scope Quota) {
	p, _ := c.set.Lookup(cmp.Or(scope.Provider, e.Provider.Name))
	if p == e.Provider {
		scope.Accounting = cmp.Or(scope.Accounting, e.Quota.Accounting)
		scope.Weights = cmp.Or(scope.Weights, e.Quota.Weights)
		scope.DefaultMaxOutput = cmp.Or(scope.DefaultMaxOutput, e.Quota.DefaultMaxOutput)
	}
	for _, l := range resolve(p, scope, e.Quota.ratedModels()).Limits.Limits {
		l.Scope, l.Private = scope.Scope, p != e.Provider
		l.Reported = l.Reported && !l.Private && e.Quota.Limits.Get(l.Name) == 0
		e.Limits.Limits = append(e.Limits.Limits, l)
	}
}

// Entries returns the entries that serve models, in the order of their quotas.
func (c *Catalog) Entries() []*Entry { return slices.Clone(c.entries) }

// Match returns the limiter key and the entry for a call. Of several entries it
// takes the one with the most exact model, and then host, region and account.
//
// With none, the entry is a learned one, and the key is made of the provider,
// host, account, region, model and credential.
func (c *Catalog) Match(call *Call) (key string, e *Entry) {
	var fingerprint string
	credential := func() string {
		if fingerprint == "" {
			fingerprint = call.Credential()
		}
		return fingerprint
	}
	if e := c.best(call.Model, func(e *Entry) int { return c.fit(e, &call.Route, credential) }); e != nil {
		return e.Key, e
	}
	p := cmp.Or(call.Provider, c.set.generic)
	var buf [192]byte
	b := append(buf[:0], p.Name...)
	for _, part := range [...]string{call.Host, call.Account, call.Region, call.Model} {
		if part != "" {
			b = append(append(b, '/'), part...)
		}
	}
	return string(call.appendCredential(append(b, '#'))), c.learn(p, call.Model)
}

// Find is Match for a call that is not made over HTTP. The model may also be the
// Key of an entry, and the provider may be empty.
func (c *Catalog) Find(provider, model string) (key string, e *Entry) {
	e = c.best(model, func(e *Entry) int {
		if provider != "" && !strings.EqualFold(provider, e.Provider.Name) {
			return 0
		}
		return 1
	})
	if named := c.keys[model]; named != nil && (provider == "" || e == nil && strings.EqualFold(provider, named.Provider.Name)) {
		e = named
	}
	if e != nil {
		return e.Key, e
	}
	p, _ := c.set.Lookup(provider)
	p = cmp.Or(p, c.set.generic)
	return cmp.Or(provider, p.Name) + "/" + model + "#", c.learn(p, model)
}

func (c *Catalog) learn(p *Provider, model string) *Entry {
	entries, ok := c.learned[p]
	if !ok { // the call was recognised by the catalog of another Set
		return resolve(p, Quota{Provider: p.Name}, []string{model})
	}
	return entries[1+p.mainPool().rateIndex(model)]
}

// best returns the entry for a model, among those whose fit is positive.
func (c *Catalog) best(model string, fit func(*Entry) int) (best *Entry) {
	most := 0
	for _, e := range c.exact[model] {
		if n := fit(e); n > most {
			best, most = e, n
		}
	}
	if best != nil {
		return best
	}
	for _, p := range c.patterns {
		if !strings.HasPrefix(model, p.prefix) {
			continue
		}
		if n := fit(p.entry); n > 0 && n+len(p.prefix)*fitLimit > most {
			best, most = p.entry, n+len(p.prefix)*fitLimit
		}
	}
	return best
}

const fitLimit = 32 // above any fit

// fit scores how exactly e describes where a call is going; zero is not at all.
func (c *Catalog) fit(e *Entry, r *Route, credential func() string) int {
	q, score := &e.Quota, 0
	switch {
	case q.Host == r.Host && q.Host != "":
		score = 24
	case q.Host != "" && q.Host == withoutPort(r.Host):
		score = 16
	case q.Host != "":
		return 0
	case e.Provider == r.Provider:
		score = 8
	case e.Provider == c.set.generic, len(e.Provider.Hosts) == 0 && r.Provider == c.set.generic:
		score = 1
	default:
		return 0
	}
	if e.Provider.Regional && q.Region != "" && r.Region != "" {
		if !strings.EqualFold(q.Region, r.Region) {
			return 0
		}
		score += 4
	}
	if e.byAccount && q.Account != "" {
		if q.Account != r.Account && q.Account != credential() {
			return 0
		}
		score += 2
	}
	return score
}
