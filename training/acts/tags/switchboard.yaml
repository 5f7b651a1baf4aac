# The clustered SWBD-DAMSL tags
sd: {name: Statement, group: statement}
sv: {name: Opinion, group: statement}
b: {name: Backchannel, group: backchannel}
'%': {name: Abandoned or uninterpretable, group: other}
aa: {name: Agree or accept, group: agreement}
ba: {name: Appreciation, group: backchannel}
qy: {name: Yes-no question, group: question}
ny: {name: Yes answer, group: agreement}
fc: {name: Closing, group: social}
qw: {name: Wh-question, group: question}
nn: {name: No answer, group: disagreement}
bk: {name: Acknowledge an answer, group: backchannel}
h: {name: Hedge, group: other}
'qy^d': {name: Declarative yes-no question, group: question}
bh: {name: Backchannel as a question, group: backchannel}
'^q': {name: Quotation, group: statement}
bf: {name: Summarise or reformulate, group: backchannel}
'fo_o_fw_"_by_bc': {name: Other, group: other}
na: {name: Affirmative answer without yes, group: agreement}
ad: {name: Action directive, group: request}
'^2': {name: Collaborative completion, group: backchannel}
'b^m': {name: Repeat a phrase, group: backchannel}
qo: {name: Open question, group: question}
qh: {name: Rhetorical question, group: question}
'^h': {name: Hold before answering, group: other}
ar: {name: Reject, group: disagreement}
ng: {name: Negative answer without no, group: disagreement}
br: {name: Signal non-understanding, group: question}
no: {name: Other answer, group: statement}
fp: {name: Opening, group: social}
qrr: {name: Or-clause, group: question}
arp_nd: {name: Dispreferred answer, group: disagreement}
t3: {name: Talk to a third party, group: other}
oo_co_cc: {name: 'Offer, option or commitment', group: statement}
aap_am: {name: Maybe or partly accept, group: agreement}
bd: {name: Downplayer, group: social}
t1: {name: Self-talk, group: other}
'^g': {name: Tag question, group: question}
'qw^d': {name: Declarative wh-question, group: question}
fa: {name: Apology, group: social}
ft: {name: Thanking, group: social}
