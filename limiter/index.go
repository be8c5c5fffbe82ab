package limiter

import (
	"hash/maphash"
	"sync/atomic"
)

// An index finds keys by name without a lock, in a third of the time that a
// sync.Map takes. Keys are chained through their own next field.
//
// Writers hold the limiter's mu. A reader that races a writer may miss a key
// that is there, and must look again under mu before it believes that.
type index struct {
	seed   maphash.Seed
	chains atomic.Pointer[[]atomic.Pointer[key]] // a power of two of them
	len    int
}

func (x *index) init() {
	x.seed = maphash.MakeSeed()
	x.resize(1)
}

func (x *index) chain(name string) *atomic.Pointer[key] {
	chains := *x.chains.Load()
	if len(chains) == 1 {
		return &chains[0]
	}
	return &chains[maphash.String(x.seed, name)&uint64(len(chains)-1)]
}

func (x *index) get(name string) *key {
	k := x.chain(name).Load()
	for k != nil && k.name != name {
		k = k.next.Load()
	}
	return k
}

func (x *index) add(k *key) {
	const few = 4 // names are quicker to compare than to hash
	if n := len(*x.chains.Load()); x.len >= max(n/2, few) {
		x.resize(max(2*n, 4*few))
	}
	chain := x.chain(k.name)
	k.next.Store(chain.Load())
	chain.Store(k)
	x.len++
}

func (x *index) delete(k *key) {
	link := x.chain(k.name)
	for link.Load() != k {
		link = &link.Load().next
	}
	link.Store(k.next.Load())
	x.len--
}

func (x *index) resize(n int) {
	keys, chains := x.all(), make([]atomic.Pointer[key], n)
	x.chains.Store(&chains)
	x.len = 0
	for _, k := range keys {
		x.add(k)
	}
}

func (x *index) all() []*key {
	keys := make([]*key, 0, x.len)
	if chains := x.chains.Load(); chains != nil {
		for i := range *chains {
			for k := (*chains)[i].Load(); k != nil; k = k.next.Load() {
				keys = append(keys, k)
			}
		}
	}
	return keys
}
