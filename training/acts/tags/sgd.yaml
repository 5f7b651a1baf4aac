# Acts derived from the annotations of Schema-Guided Dialogue
accept: {name: Accept, group: agreement}
anything_else: {name: Anything else, group: question}
confirm: {name: Ask to confirm, group: question}
decline: {name: Decline, group: disagreement}
goodbye: {name: Goodbye, group: social}
inform: {name: Inform, group: statement}
offer: {name: Offer, group: statement}
question: {name: Question, group: question}
report_failure: {name: Report failure, group: statement}
report_success: {name: Report success, group: statement}
request: {name: Request, group: request}
thanks: {name: Thanks, group: social}
