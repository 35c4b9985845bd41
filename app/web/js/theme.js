// Theme toggle. A classic script, not a module, so that the stored theme applies before the first paint.
{
  const root = document.documentElement;
  const darkModeQuery = matchMedia("(prefers-color-scheme: dark)");
  const isDark = () => (root.dataset.theme ? root.dataset.theme === "dark" : darkModeQuery.matches);
  root.dataset.theme = localStorage.getItem("theme") ?? "";

  addEventListener("DOMContentLoaded", () => {
    const button = document.getElementById("theme");
    const updateLabel = () => (button.textContent = isDark() ? "Light theme" : "Dark theme");
    button.addEventListener("click", () => {
      root.dataset.theme = isDark() ? "light" : "dark";
      localStorage.setItem("theme", root.dataset.theme);
      updateLabel();
    });
    darkModeQuery.addEventListener("change", updateLabel);
    updateLabel();
  });
}
