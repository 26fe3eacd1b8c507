/* Quorate's lease: one node, its witnesses, and two leaders in turn. doc.go says how it maps to the code.
 *
 * Times are ages in ticks, which saturate. Clocks are perfect and kills instant, so the leader needs no margin.
 * A message is a flag that may be acted on at any later time, repeatedly or never.
 * A witness may always vouch, whether or not it has a leader.
 *
 * -DCHANGE  adds a fourth witness, a change from one set to another, and the agent's disk and restarts.
 * -DREPLACE adds to that hosts that take the names of the node and of a witness, while the old ones run on.
 * -DLENGTH  adds documents that raise the lease's length and lower it again, and leaves one witness.
 * -DBUG=B   plants one of the bugs below. -DREACH=E fails if the condition E can come to hold.
 */

#define RESTART_FORGETS_VOUCHING  1  /* a restarted witness claims to have been quiet for long */
#define WITNESSES_REVIVE          2  /* witnesses renew a lease that has run out */
#define NO_BARRIER                3  /* a deposed leader grants nonces that are newer than its term */
#define ONE_SET_CARRIES           4  /* during a change, the old set's word is enough */
#define CHANGE_KEEPS_CLOCK        5  /* a change of witnesses does not restart the leader's clock */
#define LATE_ANSWER_COUNTS        6  /* a witness's quiet need not reach back to before the question */
#define STRANGER_ENDS_ATTEMPTS    7  /* a host without the node's records is let in at once */
#define LEADER_HEARS_BY_NAME      8  /* the leader takes a new host's word for that of the old witness */
#define AGENT_HEARS_BY_NAME       9  /* the agent does */
#define OLD_NONCE_SHORTENS       10  /* a shorter lease is taken even if it has run out */
#define RAISE_IS_NOT_RECORDED    11  /* the leader waits for the old length after it is raised */
#define ANY_OFFER_SHORTENS       12  /* the leader believes an offer that was made under an earlier document */
#define SHORTEN_IS_NOT_CHECKED   13  /* Apply shortens the record although the document has changed since */
#ifndef BUG
#define BUG 0
#endif

#ifndef LONG
#define LONG 3
#endif
#ifdef LENGTH
#define SHORT (LONG - 1)
#else
#define SHORT LONG
#endif
#define lengthOf(revision) (revision == 1 -> LONG : SHORT) /* the documents are 0, 1 and 2 */
#define ROUND_LIFE 1

#ifdef REPLACE
#define CHANGE
#endif
/* Sets of witnesses are bit masks. With REPLACE, witness 3 is the host that took the name of witness 0. */
#define NEW 14
#if defined(CHANGE)
#define N 4
#define OLD 7
#elif defined(LENGTH)
#define N 1
#define OLD 1
#else
#define N 3
#define OLD 7
#endif
#define count(set) (((set) & 1) + ((set) >> 1 & 1) + ((set) >> 2 & 1) + ((set) >> 3 & 1))
#define carries(votes, set) (set == 0 || 2 * count(votes & set) > count(set))
#define heardAs(w, bug) (BUG == bug && w == 3 -> 9 : 1 << w)

/* The keeper. */
byte age;                      /* of the nonce that its lease is dated from */
byte held;                     /* the document that gave the lease its length */
#define live (age < lengthOf(held))

/* Messages, by the age of their nonce. A nonce of age LONG can make no lease live, and is forgotten. */
byte votes[LONG];              /* the witnesses that have vouched for it */
bool witnessed[LONG];          /* the agent's grant is on its way to the keeper */
byte granted[LONG];            /* the documents under which a leader's grant is on its way, as a bit mask */

/* The agent, and its witnesses. */
byte recorded = OLD, proposed;
byte diskRecorded = OLD, diskProposed;
byte quiet[N];                 /* how long ago it started, or last vouched */

/* The replicated state. */
byte document;
byte leaseOnRecord = LONG;     /* the longest lease that the node may hold */
byte setOnRecord = OLD;
bool givenUp;
bool requeued;                 /* the node's attempts have been ended, so that new ones may start */
bool replaced;                 /* the node's name is another host's */

/* The leader. */
byte term = 1;
byte silence;                  /* how long ago it last confirmed the node */
byte asked, askedAge, window;  /* the round of queries: its witnesses, its age and the lease that it reckons with */
byte agreed;
byte setting, verdict;         /* the sets that SetWitnesses and GiveUpNode carry, while they are in flight */
byte shortening;               /* the document that ShortenLease carries, plus one */
bool deposedGrants;

hidden byte i;

inline older(x, most) { x = (x < most -> x + 1 : x) }
inline dropRound() { asked = 0; askedAge = 0; window = 0; agreed = 0 }

inline tick() {
  older(age, LONG);
  older(silence, LONG + ROUND_LIFE);
  for (i : 0 .. N-1) { older(quiet[i], LONG + ROUND_LIFE) }
  for (i : 1 .. LONG-1) {
    votes[LONG-i] = votes[LONG-i-1]; witnessed[LONG-i] = witnessed[LONG-i-1]; granted[LONG-i] = granted[LONG-i-1]
  }
  votes[0] = 0; witnessed[0] = 0; granted[0] = 0;
  if
  :: asked && askedAge == ROUND_LIFE -> dropRound()
  :: asked && askedAge < ROUND_LIFE -> askedAge++
  :: else
  fi
}

/* A nonce that is older than the lease is of no more use, nor is its own but for a lease of another length. */
#define useful(n, revision) (n < age || n == age && revision > held)
inline dateFrom(n) {
  age = n;
  for (i : n .. LONG-1) { votes[i] = 0; witnessed[i] = 0; granted[i] = (i == n -> granted[i] >> (held+1) << (held+1) : 0) }
  skip
}

/* Grants reach the keeper in the order of their documents: the agent has one session at a time, and each grant
 * follows a barrier. */
inline takeGrant(n, revision) {
  if
  :: BUG != OLD_NONCE_SHORTENS && live && lengthOf(revision) - n < lengthOf(held) - age && 2 * n > lengthOf(revision)
  :: else ->
     assert(!live || n < lengthOf(revision)); /* a grant never ends a live lease */
     held = revision;
     for (i : 0 .. LONG-1) { granted[i] = granted[i] >> revision << revision }
     dateFrom(n)
  fi
}

/* The deposed leader commits nothing more, but may yet grant any nonce that was made before now. */
inline changeLeader() {
  term = 2; silence = 0; verdict = 0; setting = 0; shortening = 0;
  dropRound();
  for (i : 0 .. LONG-1) { granted[i] = granted[i] | (!givenUp && useful(i, document)) << document }
  deposedGrants = BUG == NO_BARRIER && !givenUp
}

#define VOUCH(w, n) \
  :: d_step { w < N && n < age && !witnessed[n] -> votes[n] = votes[n] | heardAs(w, AGENT_HEARS_BY_NAME); quiet[w % N] = 0 }
#define GRANT(n, revision) \
  :: d_step { granted[n] >> revision & 1 -> takeGrant(n, revision) }
#define NONCE(n) VOUCH(0, n) VOUCH(1, n) VOUCH(2, n) VOUCH(3, n) GRANT(n, 0) GRANT(n, 1) GRANT(n, 2) \
  :: d_step { carries(votes[n], recorded) && (BUG == ONE_SET_CARRIES || carries(votes[n], proposed)) -> \
       witnessed[n] = 1; votes[n] = 0 } \
  :: d_step { witnessed[n] && (live || BUG == WITNESSES_REVIVE) -> dateFrom(n) } \
  :: d_step { !verdict && !givenUp -> silence = 0; granted[n] = granted[n] | useful(n, document) << document } \
  :: d_step { deposedGrants && useful(n, document) -> granted[n] = granted[n] | 1 << document }

/* An answer counts if it would when heard at once, and the verdict may come later: more than the code allows. */
#define WITNESS(w) \
  :: d_step { quiet[w] = (BUG == RESTART_FORGETS_VOUCHING -> LONG + ROUND_LIFE : 0) } /* it restarts */ \
  :: d_step { (asked & heardAs(w, LEADER_HEARS_BY_NAME)) && quiet[w] >= window + (BUG == LATE_ANSWER_COUNTS -> 0 : askedAge) -> \
       agreed = agreed | asked & heardAs(w, LEADER_HEARS_BY_NAME) }

active proctype cluster() {
end:
  do
  :: d_step { tick() }
  NONCE(0) NONCE(1)
#if LONG > 2
  NONCE(2)
#endif
  WITNESS(0)
#if N > 1
  WITNESS(1) WITNESS(2)
#endif
  :: d_step { !givenUp && !verdict && silence >= leaseOnRecord -> dropRound(); asked = setOnRecord; window = leaseOnRecord }
  :: d_step { asked && carries(agreed, asked) && silence >= window + askedAge -> verdict = asked; dropRound() }
  :: d_step { verdict -> givenUp = givenUp || verdict == setOnRecord; requeued = requeued || givenUp; verdict = 0; silence = 0 }
  :: d_step { term == 1 -> changeLeader() }
#ifdef CHANGE
  WITNESS(3)
  :: d_step { !proposed && recorded == OLD -> proposed = NEW; diskRecorded = recorded; diskProposed = NEW }
  :: d_step { proposed && proposed != setOnRecord && !verdict && !setting ->
       setting = proposed; silence = (BUG == CHANGE_KEEPS_CLOCK -> silence : 0) }
  :: d_step { setting -> setOnRecord = setting; setting = 0 }
  :: d_step { recorded != setOnRecord -> recorded = setOnRecord; proposed = (proposed == setOnRecord -> 0 : proposed) }
  :: d_step { diskRecorded = recorded; diskProposed = proposed }
  :: d_step { recorded = diskRecorded; proposed = diskProposed } /* the agent restarts */
#endif
#ifdef REPLACE
  /* A host without the node's records waits while the node holds attempts. To let it in is to end them. */
  :: d_step { requeued || BUG == STRANGER_ENDS_ATTEMPTS -> replaced = true; requeued = true }
#endif
#ifdef LENGTH
  :: d_step { document < 2 -> document++;
       leaseOnRecord = (lengthOf(document) > leaseOnRecord && BUG != RAISE_IS_NOT_RECORDED -> lengthOf(document) : leaseOnRecord) }
  :: d_step { !shortening && lengthOf(document) < leaseOnRecord && (held == document || BUG == ANY_OFFER_SHORTENS) ->
       shortening = document + 1 }
  :: d_step { shortening ->
       leaseOnRecord = (shortening == document + 1 || BUG == SHORTEN_IS_NOT_CHECKED -> SHORT : leaseOnRecord); shortening = 0 }
#endif
#ifdef REACH
  :: REACH -> assert(false)
#endif
  :: requeued && live -> assert(false) /* the old attempt may run, or start, beside the new */
  od
}
