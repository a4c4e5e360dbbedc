package audit

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"strings"
)

// The stored format is described in docs/audit.md. It may never change.
const (
	proofVersion = 1
	saltSize     = 16
	proofSize    = 1 + sha256.Size + int(parts)*(1+saltSize) // with no part erased

	erasedText = "[ERASED]"
)

type digest = [sha256.Size]byte

// A part is a group of personal fields that are erased together. One entry can
// be about two people, so each part has its own salt.
type part uint8

const (
	callerPart part = iota
	contentPart
	approverPart
	parts
)

// A proof is a decoded [Row.Proof].
type proof struct {
	link  digest
	slots [parts]slot
}

// A slot holds a part's salt or, once the part is erased, its digest and the seal that allows that.
type slot struct {
	erased       bool
	salt         [saltSize]byte
	digest, seal digest
}

func (p *proof) appendTo(out []byte) []byte {
	out = append(append(out, proofVersion), p.link[:]...)
	for i := range p.slots {
		if slot := &p.slots[i]; slot.erased {
			out = append(append(append(out, 1), slot.digest[:]...), slot.seal[:]...)
		} else {
			out = append(append(out, 0), slot.salt[:]...)
		}
	}
	return out
}

func parseProof(data []byte) (p proof, ok bool) {
	if len(data) < proofSize || data[0] != proofVersion {
		return p, false
	}
	data = data[1+copy(p.link[:], data[1:]):]
	for i := range p.slots {
		switch slot := &p.slots[i]; {
		case len(data) > saltSize && data[0] == 0:
			data = data[1+copy(slot.salt[:], data[1:]):]
		case len(data) > 2*sha256.Size && data[0] == 1:
			slot.erased = true
			data = data[1+copy(slot.digest[:], data[1:]):]
			data = data[copy(slot.seal[:], data):]
		default:
			return p, false
		}
	}
	return p, len(data) == 0
}

// appendBody adds what a link covers. Erasure does not change it.
func appendBody(out []byte, e *Entry, p *proof) []byte {
	for _, number := range [...]int64{e.Seq, e.Time.UnixMicro(), e.Count, e.DurationMs} {
		out = binary.AppendVarint(out, number)
	}
	out = appendFields(out, e.Call, e.Server, e.Tenant, e.Method, impersonalName(e.Name), e.Class, e.Module,
		string(e.Risk), string(e.Outcome), string(e.Code), e.ApprovalID, e.Transport)
	for part := range parts {
		sum := p.slots[part].digest
		if !p.slots[part].erased {
			out, sum = part.digest(out, e, &p.slots[part])
		}
		out = append(out, sum[:]...)
	}
	return out
}

// digest returns the salted digest of the part. It works in the room after scratch, which it may grow.
func (p part) digest(scratch []byte, e *Entry, slot *slot) ([]byte, digest) {
	kept := len(scratch)
	scratch = p.appendTo(append(scratch, slot.salt[:]...), e)
	return scratch[:kept], sha256.Sum256(scratch[kept:])
}

func (p part) appendTo(out []byte, e *Entry) []byte {
	switch p {
	case callerPart:
		return appendFields(out, e.User, e.Key, e.Session, e.Remote, e.Client)
	case contentPart:
		return appendFields(appendFields(out, e.Name, e.Error), e.Arguments, e.Result)
	default:
		return appendFields(out, e.ApprovedBy)
	}
}

func (p part) wipe(e *Entry) {
	switch p {
	case callerPart:
		e.User, e.Key, e.Session, e.Remote, e.Client = erasedText, "", "", "", ""
	case contentPart:
		e.Name, e.Error, e.Arguments, e.Result = impersonalName(e.Name), "", json.RawMessage(`"`+erasedText+`"`), nil
	default:
		e.ApprovedBy = erasedText
	}
}

func (p part) isWiped(e *Entry) bool {
	wiped := *e
	p.wipe(&wiped)
	return string(p.appendTo(nil, e)) == string(p.appendTo(nil, &wiped))
}

// impersonalName returns a tool's or prompt's name, but not a URI, which is as personal as arguments are.
func impersonalName(name string) string {
	if strings.ContainsAny(name, ":/") {
		return erasedText
	}
	return name
}

func appendFields[T ~string | ~[]byte](out []byte, fields ...T) []byte {
	for _, field := range fields {
		out = append(binary.AppendUvarint(out, uint64(len(field))), field...)
	}
	return out
}
