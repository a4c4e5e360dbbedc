package shard

import (
	"testing"
	"time"
)

func TestKeysSpreadOverEveryPart(t *testing.T) {
	var m Map[int, bool]
	for key := range 10_000 {
		part := m.Lock(key)
		part.Put(key, true)
		part.Unlock()
	}
	for i := range m {
		if size := len(m[i].Items); size < 50 {
			t.Errorf("part %d holds %d keys", i, size)
		}
	}
}

func TestSweepCostsLittlePerInsertionAndKeepsWhatIsLive(t *testing.T) {
	var part Part[int, int]
	now, looks := time.Now(), 0
	for key := range 1000 {
		part.Sweep(now, func(int) bool {
			looks++
			return false
		})
		part.Put(key, key)
	}
	part.Sweep(now.Add(time.Second), func(value int) bool { return value != 7 })
	if looks > 2000 || len(part.Items) != 1 || part.Items[7] != 7 {
		t.Errorf("%d looks left %d items", looks, len(part.Items))
	}
}
