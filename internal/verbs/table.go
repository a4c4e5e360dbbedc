package verbs

// A role says where in a name a word counts as a verb.
type role uint8

const (
	unlisted   role = iota // nowhere: the table lacks it
	verb                   // anywhere
	verbOrNoun             // unless it is another verb's object
	mostlyNoun             // only when the name has no other verb
	action                 // a noun for a change, which counts unless it is being read
	inquiry                // a read only when its object is plainly information
	report                 // a noun that names information
)

type meaning struct {
	effect Effect
	role   role
}

// table is published in docs/classes.md, and a test keeps the two equal.
// A word of Unknown effect reads on some servers and writes on others.
var table = []struct {
	meaning
	words string
}{
	{meaning{Read, verb}, `analyse analyze browse calculate cat compare describe diagnose discover
		enumerate estimate explain explore fetch find get grep hget hgetall inspect lint lrange ls mget peek
		recognise recognize recommend retrieve show smembers suggest summarise summarize troubleshoot
		validate whoami whois zrange`},
	{meaning{Read, verbOrNoun}, `count diff list lookup preview read search view`},
	{meaning{Read, inquiry}, `check query scan`},
	{meaning{Read, report}, `analytics availability blame capabilities changelog definition
		definitions description detail details diagnostics docs documentation events exists forecast
		guidance guide health help history info information insights limits log logs metadata metrics
		overview quota recommendations results sample schema schemas statistics stats status summary top
		tree trends usage version versions weather`},

	{meaning{Execute, verb}, `announce authenticate authorise authorize click dial emit eval evaluate exec
		execute hover invoke navigate notify perform reconnect scroll send speak swipe synthesise synthesize`},
	{meaning{Execute, verbOrNoun}, `broadcast build call compile connect crawl dispatch do drag fill fire
		forward go handle launch login logout play press process retry run say signin signout simulate spawn
		start tap train trigger tweet`},
	{meaning{Execute, mostlyNoun}, `request test type`},

	{meaning{Create, verb}, `add allocate append compose create enqueue enrol enroll generate ingest
		initialise initialize insert instantiate lpush mkdir remember rpush sadd submit xadd zadd`},
	{meaning{Create, verbOrNoun}, `attach backup capture clone commit copy duplicate fork import init invite
		make new place provision react register reply reserve respond scaffold schedule signup subscribe
		upload`},
	{meaning{Create, mostlyNoun}, `book bookmark comment draft post record`},
	{meaning{Create, action}, `creation insertion`},

	{meaning{Update, verb}, `accept acknowledge activate adjust alter amend annotate apply approve assign
		associate ban buy cancel checkoff chmod chown configure confirm deactivate decline decr decrease
		decrement demote deny detach disable disassociate disconnect dismiss edit enable escalate finalise
		finalize getset hide hset incr increase increment manage mark migrate modify mset mutate mv
		overwrite pay persist prioritise prioritize promote protect put reboot redeem reindex reject rename
		reopen reorder replace reset resize revert rotate sell snooze suspend toggle upsert withdraw write`},
	{meaning{Update, verbOrNoun}, `abort ack advance allow archive bind block bump change charge checkin
		checkout claim close compact complete consume cordon deploy deposit end expire failover finish fix
		flag follow freeze grant install join leave like lock merge mint mount move mute patch pause pick
		pin publish pull push rebase refresh refund renew repair restart restore resume rollback rollout
		save scale set setup share shutdown sign sort stage star stash stop swap switch sync touch trade
		transfer transition update upgrade vacuum vote`},
	{meaning{Update, mostlyNoun}, `label link tag`},
	{meaning{Update, action}, `activation cancellation deactivation modification mutation rotation
		suspension withdrawal`},

	{meaning{Delete, verb}, `clear decommission del delete deprovision dequeue deregister destroy discard
		drop erase evict expunge flush flushall flushdb forget getdel hdel kill lpop lrem nuke obliterate
		prune purge remove revoke rm rmdir rmi rpop shred spop srem teardown terminate truncate uninstall
		unlink unregister wipe xdel zrem`},
	{meaning{Delete, verbOrNoun}, `burn clean cleanup dispose drain empty invalidate kick pop redact retire
		scrub trash trim void`},
	{meaning{Delete, action}, `deletion destruction erasure eviction removal revocation termination`},

	{meaning{Unknown, verbOrNoun}, `acquire convert download dump export format give keep load open raise
		receive report resolve select take track use verify watch`},
	{meaning{Unknown, mostlyNoun}, `alert answer branch cache email file index issue mail message note order
		rate release review snapshot store text`},
}
