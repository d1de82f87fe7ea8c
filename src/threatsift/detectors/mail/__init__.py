"""The detector of malicious mail. It judges each message as a whole, and keeps no state.

1. `evidence` gathers what is known of a batch of messages: `url`'s view of their links and hosts (`places`), `page`'s
   view of their attached pages, and the stock phrases of fraud in their text (`lures`).
2. `signs` names what is suspect about each one's sender, links, wording and files, with the help of
   `display_names` and `providers`.
3. `weighing` adds the signs up with the model's weights, and picks the message that a report is about.
4. `describing` writes the finding, with its `observables` and the `traits` that join it to a campaign.
"""
