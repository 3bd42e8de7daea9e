// Shows the settings of the selected analysis. The others keep their values, and are not submitted.

const kindSelect = /** @type {HTMLSelectElement} */ (document.querySelector('select[name="kind"]'));

function updateFieldsets() {
  for (const fieldset of document.querySelectorAll("fieldset")) {
    const kinds = fieldset.dataset.kinds?.split(" ");
    if (!kinds) continue;
    const isApplicable = kinds.includes(kindSelect.value);
    fieldset.disabled = !isApplicable;
    fieldset.hidden = !isApplicable;
  }
}

kindSelect.addEventListener("change", updateFieldsets);
// The browser may restore another selection after a back navigation or a reload.
addEventListener("pageshow", updateFieldsets);
updateFieldsets();
